#pragma once

#include "dwi/checks/agreement.h"
#include "dwi/eddy/results.h"
#include "dwi/pipeline/further_steps.h"
#include "dwi/topup/field_levels.h"

namespace twinvox {

/// A corrected session.
struct DwiResults {
  const DwiSession& session;
  const DwiImages& images;
  const FieldResult* field;  ///< Null unless one was fitted.
  Estimation& estimation;
  const Estimate& estimate;
  const FurtherSteps& steps;
  const Cleaning& cleaning;
  bool has_field_map;  ///< Whether the given field was measured here, and aligned.
};

/// Volumes drawn from a corrected session.
struct CorrectedSummary {
  std::vector<float> unweighted, weighted;  ///< Means.
  std::vector<std::vector<float>> firsts;   ///< Each series' first b=0 volume; empty if it has none.
  std::vector<std::uint8_t> mask;
  std::optional<Agreement> agreement;  ///< Of the series that agrees least with the reference series.
  std::vector<Encoding> scans;         ///< With their gradients in the head.
  std::optional<TensorField> tensors;  ///< Of some of the volumes, if they determine any.
};

/// From the summary's means, without the voxels that some volume missed.
std::vector<std::uint8_t> corrected_brain(const CentredGrid& grid, const CorrectedSummary& summary);

/// Draws a new mask unless the user gave one. Warns of series that the correction did not bring to agree, and of
/// gradients whose axes do not fit the images.
CorrectedSummary summarise(const DwiResults& results, bool is_mask_given, const Context& context);

}  // namespace twinvox

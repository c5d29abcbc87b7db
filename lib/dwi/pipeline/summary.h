#pragma once

#include "dwi/checks/agreement.h"
#include "dwi/eddy/results.h"
#include "dwi/pipeline/session_images.h"
#include "dwi/topup/field_levels.h"

namespace twinvox {

/// A corrected session.
struct DwiResults {
  const DwiSession& session;
  const DwiImages& images;
  const FieldResult* field;  ///< Null unless one was fitted.
  Estimation& estimation;
  const Estimate& estimate;
};

/// Volumes drawn from a corrected session.
struct CorrectedSummary {
  std::vector<float> unweighted, weighted;  ///< Means.
  std::vector<std::vector<float>> firsts;   ///< Each series' first b=0 volume; empty if it has none.
  std::vector<std::uint8_t> mask;
  std::optional<Agreement> agreement;  ///< Of the series that agrees least with the reference series.
};

/// Draws a new mask unless the user gave one. Warns of series that the correction did not bring to agree.
CorrectedSummary summarise(const DwiResults& results, bool is_mask_given);

}  // namespace twinvox

#pragma once

#include "dwi/acquisition/tables.h"
#include "dwi/cleaning/ringing.h"
#include "dwi/fieldmap/field_map.h"
#include "dwi/maps/bias_field.h"
#include "dwi/pipeline/further_steps.h"
#include "options/option.h"

// The options of the steps around the correction of a diffusion series. Images are named as the caller knows them.

namespace twinvox::cli {

/// Throws an InputError that names --pe.
PhaseDirection phase_direction_from(std::string_view word);

struct FieldMapOptions {
  std::string image, second, magnitude, mask;
  FieldMapSettings settings;

  /// All but the image itself.
  std::vector<Option> rows_with_mask();
  /// With it, and without the mask.
  std::vector<Option> rows_for_dwi();
  /// Refuses those rows without a map, and a map beside a given field.
  void check_for_dwi(bool is_field_given) const;
};

struct FurtherStepOptions {
  bool is_full = false;
  std::vector<size_t> skipped;
  std::string anatomy;
  std::optional<double> voxel_mm;

  std::vector<Option> rows();
  FurtherSteps steps(const SeriesSource* opened_anatomy) const;
};

/// Those of denoise, degibbs, biasfield and tensor.
struct SeriesOptions {
  std::string mask, noise;
  std::optional<int> phase_axis, slice_axis, partial_axis;
  BiasSettings bias;
  std::optional<double> highest_b;

  std::vector<Option> rows_of(std::string_view command);
};

}  // namespace twinvox::cli

#pragma once

#include <algorithm>

#include "dwi/eddy/problem.h"
#include "dwi/eddy/slice_sums.h"

// Slices that lost signal, found by their residuals (Andersson et al., NeuroImage 2016, 141:556).

namespace twinvox {

/// How far a slice lies from its prediction, in standard deviations. Zero if it was not tested.
struct SliceScore {
  float mean = 0;  ///< Negative for lost signal.
  float squared = 0;
  float noise = 0;  ///< The usual RMS residual of its shell.
  std::int32_t is_outlier = 0;

  /// What is held against the threshold.
  double severity(const OutlierSettings& settings) const {
    return std::max(settings.positive ? std::abs(mean) : -mean, settings.squared ? squared : -HUGE_VALF);
  }
};

/// Scores every slice of every volume. `mask_voxels` counts the mask in each slice.
std::vector<SliceScore> score_slices(const EddyProblem& problem, const SliceSums& sums,
                                     std::span<const int64_t> mask_voxels);

}  // namespace twinvox

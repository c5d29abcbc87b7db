#pragma once

#include <optional>
#include <span>
#include <string>

namespace twinvox {

// Whether volumes of different phase encodings look alike, which is all that shows a wrong sign or axis.

/// Over the voxels where the two together are brighter than average, and neither is blank.
double bright_correlation(std::span<const float> first, std::span<const float> second);

/// The standard deviation of `values` over the voxels where `image` is brighter than average.
double bright_deviation(std::span<const float> values, std::span<const float> image);

/// Correlations, before and after a correction.
struct Agreement {
  double before = 1, after = 1;

  static constexpr double harmless_fall = 0.02;  // Interpolation alone changes a correlation a little.
  bool fell() const { return after < before - harmless_fall; }
};

/// The start of a warning about the two volumes that `pair` names, if they call for one.
std::optional<std::string> warning_of(const Agreement& agreement, const std::string& pair);

}  // namespace twinvox

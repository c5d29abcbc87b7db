#pragma once

#include <optional>

#include "ct/geometry/geometry.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Quantiles of a few rows of a few views, by which to judge what the values are.
struct PixelLevels {
  double median = 0, highest = 0;  ///< The second leaves out a hundredth of the pixels.
  /// The quartiles of the rays that pass furthest from the axis. Unless the object is truncated,
  /// they see air.
  double rim_low = 0, rim = 0, rim_high = 0;
  double either_rim_high = 0;     ///< The higher upper quartile of the two edges, however near the axis one is.
  double inner_rim_low = 0;       ///< Just within those, clear of a collimator's shadow.
  double core_low = 0, core = 0;  ///< The 5th percentile and the median of the rays near the axis.

  /// Whether air is the brightest part, as in counts and never in line integrals.
  bool has_bright_rim() const {
    // Shares of the highest level: air lies above the first two, and an object's shadow below the third.
    constexpr double least_rim_share = 0.85, least_inner_rim_share = 0.92, most_core_share = 0.8;
    return highest > 0 && (rim_low > least_rim_share * highest || inner_rim_low > least_inner_rim_share * highest) &&
           core_low < most_core_share * highest;
  }
  /// Whether the object lies below an air of zero, as it does if the logarithm lacks its minus sign.
  bool is_negated() const { return core_low < -5 * std::max(std::abs(highest), std::abs(rim)); }
};

/// Nothing for a scan too small to judge.
std::optional<PixelLevels> levels_of(const Source& views, const Geometry& geometry);

}  // namespace twinvox::ct

#pragma once

#include <cmath>

#include "operation/source.h"

namespace twinvox::ct {

/// The variance of a line integral p is deviation² × exp(growth × p). For the logarithm of counts, the growth is 1.
struct NoiseModel {
  double deviation = 0;
  double growth = 0;
  double highest = 0;  ///< The line integral that few pixels exceed.

  /// The inverse of the variance, as a share of that in air. No outlier counts for more than air, or for nothing.
  float weight(float integral) const {
    return std::exp(static_cast<float>(-growth) * std::clamp(integral, 0.0F, static_cast<float>(2 * highest)));
  }
};

/// Measures it in a few views, from what is left of each pixel where a plane or a parabola is fitted to its neighbours
/// (Immerkær 1996). Scaling the views scales the model alike.
NoiseModel measure_noise(const Source& views, bool holds_counts);

}  // namespace twinvox::ct

#pragma once

#include <cmath>

#include "operation/source.h"

namespace twinvox::ct {

/// The variance of a line integral p is deviation² × exp(growth × p) + model_error². For the logarithm of counts, the
/// growth is 1.
struct NoiseModel {
  double deviation = 0;
  double growth = 0;
  double highest = 0;  ///< The line integral that few pixels exceed.
  /// What voxels cannot model, which no one view shows.
  double model_error = 0;

  double in_air() const { return std::sqrt(deviation * deviation + model_error * model_error); }
  /// Multiplies the weights of a view's pixels by the inverse of their variance, as a share of that in air.
  void weigh(std::span<const float> view, int64_t columns, std::span<float> weights) const;
};

/// Measures it in a few views, from what is left of each pixel where a plane or a parabola is fitted to its neighbours
/// (Immerkær 1996). Scaling the views scales the model alike.
NoiseModel measure_noise(const Source& views, bool holds_counts);

}  // namespace twinvox::ct

#pragma once

#include <vector>

#include "core/affine.h"
#include "maths/centred_grid.h"

namespace twinvox::reference {

/// Two images on one lattice, and a spline of shifts in its voxels.
struct DeformedPair {
  Int3 fixed_size, moving_size, knots;
  Vec3 corner;      ///< Of the fixed box in the moving one.
  Vec3 first_knot;  ///< In the fixed box.
  double knot_spacing = 0;
  std::vector<float> fixed, moving, weights;
};

/// Three volumes of coefficients.
using Coefficients = std::vector<double>;

/// The variances' floors come from the images under `start`.
double local_correlation_cost(const DeformedPair& pair, const Coefficients& start, const Coefficients& coefficients);
/// With descriptors that are not rounded.
double self_similarity_cost(const DeformedPair& pair, const Coefficients& coefficients);
double penalties(const DeformedPair& pair, const Coefficients& coefficients, double bending, double stretching,
                 double folding);

/// Where a field of three volumes takes a position.
Vec3 follow_field(const Grid& grid, std::span<const float> shifts, const Vec3& position);

}  // namespace twinvox::reference

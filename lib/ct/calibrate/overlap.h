#pragma once

#include <Eigen/Core>

#include "core/grid.h"

namespace twinvox::ct {

/// A ray as seen from each of its ends, or the mean of several.
struct RayPair {
  float weight = 0;  ///< How many rays it stands for; zero where an end is not measured.
  /// A row for each end: the value, and what a step in offset and a step in roll add to it.
  Eigen::Matrix<float, 2, 3> ends = Eigen::Matrix<float, 2, 3>::Zero();
};

/// The strip that a scan measures twice. Its axes run across the rotation axis, along it, and round it.
/// The ends are compared by their slopes across the axis, which a drifting tube leaves alone.
struct Overlap {
  Size3 size;
  std::vector<RayPair> pairs;

  explicit Overlap(const Size3& sizes) : size(sizes), pairs(size[0] * size[1] * size[2]) {}
  RayPair& at(int64_t x, int64_t y, int64_t z) { return pairs[(z * size[1] + y) * size[0] + x]; }
  const RayPair& at(int64_t x, int64_t y, int64_t z) const { return pairs[(z * size[1] + y) * size[0] + x]; }
};

/// The correlation between the ends: 1 if they agree, and 0 if they are unrelated or too few.
double agreement_in(const Overlap& overlap);

/// In steps of offset and of roll.
struct Correction {
  Eigen::Vector2d steps;
  Eigen::Matrix2d variance;
};

/// The change that would make the ends agree, as far as they are linear in it.
Correction correction_for(Overlap overlap);

}  // namespace twinvox::ct

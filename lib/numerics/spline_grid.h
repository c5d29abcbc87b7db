#pragma once

#include <array>

#include "numerics/banded_map.h"

namespace twinvox {

/// Evenly spaced cubic B-splines along one axis of an image. Splines beyond the first and the last count as zero.
struct Knots {
  int count = 0;
  double spacing = 1;  ///< In voxels.
  double first = 0;    ///< The voxel on which the first is centred.

  bool operator==(const Knots&) const = default;
};

/// From coefficients to the spline's values at these voxel positions, or to its slopes per voxel.
BandedMap spline_map(const Knots& knots, std::span<const double> positions, bool slopes = false);

/// Tensor products of cubic B-splines over the voxels of an image.
class SplineGrid {
 public:
  SplineGrid(const std::array<Knots, 3>& knots, Int3 size);

  const Knots& knots(int axis) const { return knots_[axis]; }
  Int3 counts() const { return {knots_[0].count, knots_[1].count, knots_[2].count}; }

  /// The spline at each voxel.
  std::vector<float> apply(std::span<const float> coefficients) const;
  /// The transpose of that: for each knot, the voxels weighted by its basis function.
  std::vector<float> adjoint(std::span<const float> volume) const;
  /// The coefficients that come closest, by least squares over the voxels, to those of `other` on the same image.
  std::vector<float> fit(const SplineGrid& other, std::vector<float> coefficients) const;

 private:
  BandedMap fitting_map(int axis, const BandedMap& source) const;

  std::array<Knots, 3> knots_;
  Int3 size_;
  std::array<BandedMap, 3> to_voxels_, to_knots_;
};

}  // namespace twinvox

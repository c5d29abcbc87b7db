#pragma once

#include <array>

#include "core/range.h"
#include "dwi/acquisition/images.h"

namespace twinvox {

/// Cubic B-splines over a lattice, with knots about `spacing_mm` apart and no closer than two voxels.
class KnotGrid {
 public:
  KnotGrid(const CentredGrid& grid, double spacing_mm);

  /// The knots, and their spacing in mm.
  const CentredGrid& knots() const { return knots_; }

  /// The spline at each voxel.
  std::vector<float> evaluated(std::span<const float> coefficients) const;
  /// The transpose of that: for each knot, the voxels weighted by its basis function.
  std::vector<float> gathered(std::span<const float> volume) const;
  /// With mirrored ends, per mm². It is its own transpose.
  std::vector<float> laplacian(std::span<const float> coefficients) const;

 private:
  Int3 size_;
  CentredGrid knots_;
  std::array<LineMap, 3> to_voxels_, to_knots_;
};

}  // namespace twinvox

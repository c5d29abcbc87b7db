#pragma once

#include <array>
#include <vector>

#include "backend/band.h"
#include "maths/centred_grid.h"

namespace twinvox {

/// Cubic B-splines along one axis of an image. Splines beyond the last count as zero.
struct KnotLine {
  int spacing = 1;  ///< In voxels.
  int count = 0;
  int first = 0;  ///< The voxel on which the first is centred.

  bool operator==(const KnotLine&) const = default;
};

/// Every spline that reaches one of the voxels.
KnotLine covering_knots(int voxels, int spacing);
/// As topup's files have them, which leaves out some at the edges.
KnotLine stored_knots(int voxels, int spacing);

/// From coefficients to the spline's values at these voxel positions, or to its slopes per voxel.
Band spline_band(const KnotLine& knots, const std::vector<double>& positions, bool slopes);

struct SplineField {
  std::array<KnotLine, 3> knots;
  std::vector<float> coefficients;

  Int3 counts() const { return {knots[0].count, knots[1].count, knots[2].count}; }
  Int3 spacings() const { return {knots[0].spacing, knots[1].spacing, knots[2].spacing}; }
};

/// The field on other knots that comes closest over an image of `size`.
SplineField refitted(const SplineField& field, const std::array<KnotLine, 3>& knots, Int3 size);

}  // namespace twinvox

#pragma once

#include "numerics/spline_grid.h"

namespace twinvox {

/// Knots on whole voxels, as topup's files and checkpoints hold them.
struct KnotLine {
  int spacing = 1, count = 0, first = 0;

  Knots as_knots() const { return {count, static_cast<double>(spacing), static_cast<double>(first)}; }
  bool operator==(const KnotLine&) const = default;
};

/// Every spline that reaches one of the voxels.
KnotLine covering_knots(int voxels, int spacing);

struct SplineField {
  std::array<KnotLine, 3> knots;
  std::vector<float> coefficients;

  Int3 counts() const { return {knots[0].count, knots[1].count, knots[2].count}; }
  Int3 spacings() const { return {knots[0].spacing, knots[1].spacing, knots[2].spacing}; }
};

/// The field on other knots that comes closest over an image of `size`.
SplineField refitted(const SplineField& field, const std::array<KnotLine, 3>& knots, Int3 size);
/// The field in the layout of topup's files, which leaves out some splines at the edges.
SplineField stored_form(const SplineField& field, Int3 size);

/// At each voxel.
std::vector<float> field_hz(const SplineField& field, Int3 size);
/// The same for the coefficients in one of topup's files, whose knots lie `knot_voxels` apart.
std::vector<float> spline_field(std::span<const float> coefficients, Int3 knots, Float3 knot_voxels, Int3 size);

}  // namespace twinvox

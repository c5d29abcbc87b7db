#include "numerics/spline_grid.h"

#include "numerics/skyline_cholesky.h"

namespace twinvox {

BandedMap spline_map(const Knots& knots, std::span<const double> positions, bool slopes) {
  const int width = std::min(4, knots.count);
  std::vector<BandedMap::Entry> entries;
  for (int output = 0; output < std::ssize(positions); ++output) {
    const double at = (positions[output] - knots.first) / knots.spacing;
    const int first = std::clamp(static_cast<int>(std::floor(at)) - 1, 0, knots.count - width);
    for (int knot = first; knot < first + width; ++knot) {
      const double outer = std::max(2 - std::abs(at - knot), 0.0), inner = std::max(1 - std::abs(at - knot), 0.0);
      const double value = (outer * outer * outer - 4 * inner * inner * inner) / 6;
      const double slope = (at < knot ? 1 : -1) * (outer * outer - 4 * inner * inner) / (2 * knots.spacing);
      entries.push_back({output, knot, static_cast<float>(slopes ? slope : value)});
    }
  }
  return {static_cast<int>(positions.size()), knots.count, entries};
}

SplineGrid::SplineGrid(const std::array<Knots, 3>& knots, Int3 size) : knots_(knots), size_(size) {
  for (int axis = 0; axis < 3; ++axis) {
    to_voxels_[axis] = spline_map(knots[axis], centred_positions(size[axis], 1, size[axis]));
    to_knots_[axis] = transposed(to_voxels_[axis]);
  }
}

// The slowest axis vectorises best, so in both directions it meets the whole volume.

std::vector<float> SplineGrid::apply(std::span<const float> coefficients) const {
  Int3 size = counts();
  std::vector<float> values = map_lines(coefficients, size, 0, to_voxels_[0]);
  for (const int axis : {1, 2}) values = map_lines(values, size, axis, to_voxels_[axis]);
  return values;
}

std::vector<float> SplineGrid::adjoint(std::span<const float> volume) const {
  Int3 size = size_;
  std::vector<float> sums = map_lines(volume, size, 2, to_knots_[2]);
  for (const int axis : {1, 0}) sums = map_lines(sums, size, axis, to_knots_[axis]);
  return sums;
}

std::vector<float> SplineGrid::fit(const SplineGrid& other, std::vector<float> coefficients) const {
  Int3 size = other.counts();
  for (int axis = 0; axis < 3; ++axis) {
    if (knots_[axis] != other.knots_[axis])
      coefficients = map_lines(coefficients, size, axis, fitting_map(axis, other.to_knots_[axis]));
  }
  return coefficients;
}

/// Each row of `source` is one of the other grid's splines, at the voxels.
BandedMap SplineGrid::fitting_map(int axis, const BandedMap& source) const {
  // Beside a voxel's weight of 1. This trace of smoothness settles the splines that the voxels leave open.
  constexpr double bending_weight = 1e-5, slope_weight = 1e-9;
  constexpr double negligible = 1e-7;  // A float's rounding.
  const BandedMap& basis = to_voxels_[axis];
  const int count = basis.inputs;
  std::vector<int> first_columns(count);
  for (int knot = 0; knot < count; ++knot) first_columns[knot] = std::max(knot - 3, 0);
  SkylineCholesky normal;
  normal.reset(first_columns);
  for (int voxel = 0; voxel < size_[axis]; ++voxel) {
    std::vector<SkylineCholesky::Term> terms;
    basis.each_term(voxel, [&](int knot, float weight) { terms.push_back({knot, weight}); });
    normal.add_square(terms, 1);
  }
  if (knots_[axis].first < 0) {
    normal.add_differences({1, -2, 1}, bending_weight);
    normal.add_differences({1, -1}, slope_weight);
  }
  normal.factorise();

  std::vector<BandedMap::Entry> entries;
  for (int from = 0; from < source.outputs(); ++from) {
    std::vector<double> column(count);
    source.each_term(from, [&](int voxel, double value) {
      basis.each_term(voxel, [&](int knot, float weight) { column[knot] += weight * value; });
    });
    normal.solve(column);
    for (int to = 0; to < count; ++to) {
      if (std::abs(column[to]) > negligible) entries.push_back({to, from, static_cast<float>(column[to])});
    }
  }
  return {count, source.outputs(), entries};
}

}  // namespace twinvox

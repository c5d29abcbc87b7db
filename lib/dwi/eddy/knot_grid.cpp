#include "dwi/eddy/knot_grid.h"

#include <algorithm>

namespace twinvox {

KnotGrid::KnotGrid(const CentredGrid& grid, double spacing_mm) : size_(grid.size) {
  const SplineBasis basis = cubic_interpolator().basis;
  Vec3 spacing;
  for (int axis = 0; axis < 3; ++axis) {
    const double voxels = std::max(2.0, spacing_mm / grid.step(axis));
    const int count = static_cast<int>((size_[axis] - 1) / voxels) + 4;
    spacing[axis] = voxels * grid.step(axis);
    knots_.size = knots_.size.with(axis, count);
    to_voxels_[axis].outputs.resize(size_[axis]);
    to_knots_[axis].outputs.resize(count);
    for (int at = 0; at < size_[axis]; ++at) {
      const auto first = static_cast<int>(at / voxels);
      for (int k = 0; k < 4; ++k) {
        const float weight = basis.weight(k, static_cast<float>(at / voxels - first));
        to_voxels_[axis].outputs[at].push_back({first + k, weight});
        to_knots_[axis].outputs[first + k].push_back({at, weight});
      }
    }
  }
  knots_.spacing = narrowed(spacing);
}

// The slowest axis vectorises best, so in both directions it meets the whole volume.

std::vector<float> KnotGrid::evaluated(std::span<const float> coefficients) const {
  Int3 size = knots_.size;
  std::vector<float> values = map_lines(coefficients, size, 0, to_voxels_[0]);
  for (const int axis : {1, 2}) values = map_lines(values, size, axis, to_voxels_[axis]);
  return values;
}

std::vector<float> KnotGrid::gathered(std::span<const float> volume) const {
  Int3 size = size_;
  std::vector<float> sums = map_lines(volume, size, 2, to_knots_[2]);
  for (const int axis : {1, 0}) sums = map_lines(sums, size, axis, to_knots_[axis]);
  return sums;
}

std::vector<float> KnotGrid::laplacian(std::span<const float> coefficients) const {
  std::vector<float> bends(coefficients.size());
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t run = stride_of(axis, knots_.size), block = run * knots_.size[axis];
    const float scale = 1 / (knots_.step(axis) * knots_.step(axis));
    for (int64_t first = 0; first < knots_.voxels(); first += block) {
      for (int64_t at = first + run; at < first + block; ++at) {
        const float rise = scale * (coefficients[at] - coefficients[at - run]);
        bends[at - run] += rise;
        bends[at] -= rise;
      }
    }
  }
  return bends;
}

}  // namespace twinvox

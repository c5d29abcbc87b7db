#include "ct/geometry/voxel_order.h"

#include "core/parallel.h"

namespace twinvox::ct {

int axis_along_columns(const Geometry& geometry, const Grid& detector, const Grid& volume) {
  constexpr double least_cosine = 0.7;  // Above 2 / π, the mean for a column that swings round in a plane.
  Vec3 cosines;
  for (const View& view : geometry.views) {
    const Vec3 column = normalised(view.rays(detector).row_step);
    for (int axis = 0; axis < 3; ++axis) cosines[axis] += std::abs(dot(column, normalised(volume.step(axis))));
  }
  const int best = std::ranges::max({1, 2, 0}, {}, [&](int axis) { return cosines[axis]; });
  return cosines[best] > least_cosine * static_cast<double>(geometry.views.size()) ? best : 1;
}

Grid with_second_axis(Grid grid, int axis) {
  grid.size = with_second_axis(grid.size, axis);
  std::swap(grid.spacing[1], grid.spacing[axis]);
  for (Vec3& row : grid.direction.rows) std::swap(row[1], row[axis]);
  return grid;
}

GatherStrided to_second_axis(const Size3& size, int axis, const float* from, float* to) {
  const Size3 turned = with_second_axis(size, axis),
              stride = with_second_axis(Size3{1, size[0], size[0] * size[1]}, axis);
  return {from, turned[0], turned[1], {stride[0], stride[1], stride[2]}, to};
}

void copy_to_second_axis(const Size3& size, int axis, const float* from, float* to) {
  const GatherStrided order = to_second_axis(size, axis, from, to);
  parallel_for(with_second_axis(size, axis)[2], [&](int64_t z) {
    float* out = to + z * order.height * order.width;
    for (int64_t y = 0; y < order.height; ++y)
      for (int64_t x = 0; x < order.width; ++x)
        *out++ = from[x * order.stride[0] + y * order.stride[1] + z * order.stride[2]];
  });
}

void make_second_axis(const Size3& size, int axis, std::span<float> samples) {
  if (axis != 1) copy_to_second_axis(size, axis, std::vector(samples.begin(), samples.end()).data(), samples.data());
}

int axis_along_y(const Grid& grid) {
  return std::ranges::max({1, 2, 0}, {}, [&](int axis) { return std::abs(grid.step(axis).y) / norm(grid.step(axis)); });
}

Grid with_third_axis(Grid grid, int axis) {
  if (axis == 2) return grid;
  if (axis == 0) return with_second_axis(with_second_axis(grid, 0), 2);
  grid.origin = grid.position({0, 0, last_index(grid).z});
  for (Vec3& row : grid.direction.rows) row.z = 0 - row.z;  // Headers should not show −0.
  return with_second_axis(grid, 2);
}

}  // namespace twinvox::ct

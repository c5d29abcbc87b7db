#pragma once

#include <cstdint>

#include "maths/ellipsoid.h"

// Joseph's projector (1982). The projection and its transpose take their weights from the same walk, on both backends.

namespace twinvox {

struct VoxelFrame {
  Vec3 origin;
  Mat3 to_index;
  int64_t size[3] = {};
};

/// A pixel's ray, in voxel indices. It spans the way from the source to the detector, and goes on beyond it, since a
/// geometry may place a virtual detector anywhere.
struct VoxelRay {
  Vec3 start, span;
  double length = 0;       ///< Of the span, in the world.
  bool has_source = true;  ///< A parallel beam's ray also goes back without end.

  /// The planes of an axis that it reaches lie between these.
  TWINVOX_HOST_DEVICE double lowest(int axis) const { return has_source && span[axis] > 0 ? start[axis] : -HUGE_VAL; }
  TWINVOX_HOST_DEVICE double highest(int axis) const { return has_source && span[axis] < 0 ? start[axis] : HUGE_VAL; }
};

TWINVOX_HOST_DEVICE VoxelRay voxel_ray(const ViewRays& view, const VoxelFrame& frame, int64_t column, int64_t row) {
  const Vec3 pixel = view.pixel(static_cast<double>(column), static_cast<double>(row));
  const Vec3 start = view.parallel ? pixel : view.source, span = view.parallel ? view.source : pixel - start;
  return {frame.to_index * (start - frame.origin), frame.to_index * span, norm(span), !view.parallel};
}

/// The margin keeps rounding from choosing the axis of a diagonal ray.
TWINVOX_HOST_DEVICE int main_axis(const Vec3& span) {
  constexpr double margin = 1e-9;
  int along = 0;
  for (int axis = 1; axis < 3; ++axis) {
    if (std::fabs(span[axis]) > (1 + margin) * std::fabs(span[along])) along = axis;
  }
  return along;
}

/// Of the two axes in a plane, the one that a usual detector's rows run along, and the other.
TWINVOX_HOST_DEVICE int level_axis(int along) { return along == 0 ? 2 : 0; }
TWINVOX_HOST_DEVICE int upright_axis(int along) { return along == 1 ? 2 : 1; }

/// A ray crosses each plane from `first` to `last` of the axis `along`, at at_zero + slope × plane on the axes a and b.
struct RayCourse {
  int along = 0, a = 1, b = 2;
  int64_t first = 0, last = -1;
  double at_zero[2] = {}, slope[2] = {};
  float step = 0;  ///< Its length between planes.
};

/// Through the voxels whose second index is in [y_begin, y_end).
TWINVOX_HOST_DEVICE RayCourse course_of(const VoxelRay& ray, const VoxelFrame& frame, int64_t y_begin, int64_t y_end) {
  const Vec3 begin{0, static_cast<double>(y_begin), 0};
  const Vec3 end{static_cast<double>(frame.size[0]), static_cast<double>(y_end), static_cast<double>(frame.size[2])};
  const int along = main_axis(ray.span);
  RayCourse course{along, along == 0 ? 1 : 0, along == 2 ? 1 : 2};
  if (ray.span[along] == 0) return course;
  double low = std::fmax(ray.lowest(along), begin[along]), high = std::fmin(ray.highest(along), end[along] - 1);
  for (int side = 0; side < 2; ++side) {
    const int axis = side == 0 ? course.a : course.b;
    const double slope = course.slope[side] = ray.span[axis] / ray.span[along];
    course.at_zero[side] = ray.start[axis] - slope * ray.start[along];
    const double below = begin[axis] - 1 - course.at_zero[side], above = end[axis] - course.at_zero[side];
    if (slope == 0) {
      if (below >= 0 || above <= 0) return course;
      continue;
    }
    low = std::fmax(low, (slope > 0 ? below : above) / slope);
    high = std::fmin(high, (slope > 0 ? above : below) / slope);
  }
  if (low > high) return course;
  course.first = static_cast<int64_t>(std::ceil(low));
  course.last = static_cast<int64_t>(high);
  course.step = static_cast<float>(ray.length / std::fabs(ray.span[along]));
  return course;
}

/// Calls `visit(offset, weight)` for each voxel that a ray samples and whose second index is in [y_begin, y_end).
template <typename Visit>
TWINVOX_HOST_DEVICE void walk_ray(const VoxelRay& ray, const VoxelFrame& frame, int64_t y_begin, int64_t y_end,
                                  Visit&& visit) {
  const int64_t begin[3] = {0, y_begin, 0}, end[3] = {frame.size[0], y_end, frame.size[2]};
  const int64_t stride[3] = {1, frame.size[0], frame.size[0] * frame.size[1]};
  const auto [along, a, b, first, last, at_zero, slope, step] = course_of(ray, frame, y_begin, y_end);
  for (int64_t plane = first; plane <= last; ++plane) {
    // Shifted to be positive, so that truncation rounds down.
    const double p = at_zero[0] + 2 + slope[0] * static_cast<double>(plane);
    const double q = at_zero[1] + 2 + slope[1] * static_cast<double>(plane);
    const int64_t i = static_cast<int64_t>(p) - 2, j = static_cast<int64_t>(q) - 2;
    const auto s = static_cast<float>(p - static_cast<double>(i + 2));
    const float far = step * static_cast<float>(q - static_cast<double>(j + 2)), near = step - far;
    const int64_t offset = plane * stride[along] + i * stride[a] + j * stride[b];
    const bool i0 = i >= begin[a] && i < end[a], i1 = i + 1 >= begin[a] && i + 1 < end[a];
    const bool j0 = j >= begin[b] && j < end[b], j1 = j + 1 >= begin[b] && j + 1 < end[b];
    if (i0 && j0) visit(offset, (1 - s) * near);
    if (i1 && j0) visit(offset + stride[a], s * near);
    if (i0 && j1) visit(offset + stride[b], (1 - s) * far);
    if (i1 && j1) visit(offset + stride[a] + stride[b], s * far);
  }
}

TWINVOX_HOST_DEVICE float sum_along(const VoxelRay& ray, const VoxelFrame& frame, const float* voxels) {
  double sum = 0;
  walk_ray(ray, frame, 0, frame.size[1], [&](int64_t offset, float weight) { sum += weight * voxels[offset]; });
  return static_cast<float>(sum);
}

}  // namespace twinvox

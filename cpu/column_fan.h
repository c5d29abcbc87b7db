#pragma once

#include <optional>

#include "backend/projection.h"

namespace twinvox::cpu {

/// The rays of one detector column, where they all cross each plane between the same two lines of voxels along y.
struct ColumnFan {
  /// A quantity that changes evenly from plane to plane.
  struct PerPlane {
    double at_zero = 0, slope = 0;
    double operator()(int64_t plane) const { return at_zero + slope * static_cast<double>(plane); }
  };

  int along = 0;  ///< The planes lie across this axis, x or z.
  Range planes;
  PerPlane across, height, pitch;  ///< Row r crosses a plane at y = height + r × pitch.
  Vec3 squared_step;               ///< Between planes, as a polynomial in the row.

  float step(int row) const {
    return static_cast<float>(std::sqrt(squared_step.x + row * (squared_step.y + row * squared_step.z)));
  }
};

/// Nothing if the rays are not so, or if their rows lie very much closer or wider than the slices.
inline std::optional<ColumnFan> fan_of(const Projection& task, int64_t view, int64_t column) {
  const auto rows = static_cast<double>(task.stack[1]);
  const auto ray = [&](int64_t row) { return voxel_ray(task.views[view], task.frame, column, row); };
  const VoxelRay low = ray(0), high = ray(task.stack[1]), under = ray(-task.stack[1]);
  const Vec3 shift = high.start - low.start, turn = high.span - low.span;
  const double sideways = std::abs(shift.x) + std::abs(shift.z) + std::abs(turn.x) + std::abs(turn.z);
  if (sideways > 1e-7 || main_axis(low.span) == 1 || main_axis(high.span) == 1) return std::nullopt;

  const RayCourse course = course_of({{low.start.x, 0, low.start.z}, {low.span.x, 0, low.span.z}}, task.frame, 0, 1);
  const int side = course.along == 0 ? 1 : 0;
  const double start = low.start[course.along], span = low.span[course.along];
  const auto square = [&](const VoxelRay& of) { return of.length * of.length / (span * span); };
  const ColumnFan fan{.along = course.along,
                      .planes = {course.first, course.last + 1},
                      .across = {course.at_zero[side], course.slope[side]},
                      .height = {low.start.y - start * low.span.y / span, low.span.y / span},
                      .pitch = {(shift.y - start * turn.y / span) / rows, turn.y / span / rows},
                      .squared_step = {square(low), (square(high) - square(under)) / (2 * rows),
                                       (square(high) + square(under) - 2 * square(low)) / (2 * rows * rows)}};
  const auto suits = [&](int64_t plane) {
    return std::abs(fan.pitch(plane)) > 1.0 / 32 && std::abs(fan.pitch(plane)) < 32;
  };
  return fan.planes.empty() || (suits(course.first) && suits(course.last)) ? std::optional(fan) : std::nullopt;
}

}  // namespace twinvox::cpu

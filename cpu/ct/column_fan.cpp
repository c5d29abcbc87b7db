#include "cpu/ct/fan_projector.h"

#include <tuple>

namespace twinvox::cpu {
namespace {

/// A column whose rays drift sideways by no more than this, from end to end, counts as upright.
constexpr double negligible_voxels = 1e-7;

/// The rays of a column, whose starts or spans change evenly from row to row.
struct ColumnRays {
  VoxelRay first;
  Vec3 start_step, span_step;
  Vec3 squared_length;  ///< As a polynomial in the row.
  bool leans = false;
};

ColumnRays column_rays(const Projection& task, int64_t view, int64_t column) {
  const auto rows = static_cast<double>(task.stack[1]);
  const auto ray = [&](int64_t row) { return voxel_ray(task.views[view], task.frame, column, row); };
  const VoxelRay low = ray(0), high = ray(task.stack[1]), under = ray(-task.stack[1]);
  const Vec3 start_step = high.start - low.start, span_step = high.span - low.span;
  const auto square = [](const VoxelRay& of) { return of.length * of.length; };
  return {.first = low,
          .start_step = (1 / rows) * start_step,
          .span_step = (1 / rows) * span_step,
          .squared_length = {square(low), (square(high) - square(under)) / (2 * rows),
                             (square(high) + square(under) - 2 * square(low)) / (2 * rows * rows)},
          .leans = std::abs(start_step.x) + std::abs(start_step.z) + std::abs(span_step.x) + std::abs(span_step.z) >
                   negligible_voxels};
}

ColumnFan crossings_of(const ColumnRays& rays, int along) {
  const Vec3 &start = rays.first.start, &span = rays.first.span;
  ColumnFan fan{.along = along, .leans = rays.leans};
  fan.bend = rays.leans ? rays.span_step[along] / span[along] : 0;
  fan.squared_step = 1 / (span[along] * span[along]) * rays.squared_length;
  const auto follow = [&](int axis, ColumnFan::PerPlane& first, ColumnFan::PerPlane& per_place) {
    first.slope = span[axis] / span[along];
    first.at_zero = start[axis] - first.slope * start[along];
    per_place.slope = rays.span_step[axis] / span[along] - fan.bend * first.slope;
    per_place.at_zero = rays.start_step[axis] - first.slope * rays.start_step[along] - per_place.slope * start[along];
  };
  follow(2 - along, fan.across, fan.lean);
  follow(1, fan.height, fan.pitch);
  if (!rays.leans) fan.lean = {};
  return fan;
}

/// The planes of the volume that lie before the source. A column's rays share it, and all run the same way.
Range planes_reached(const VoxelRay& ray, const VoxelFrame& frame, int along) {
  const auto held = [&](double plane) {
    return static_cast<int64_t>(std::clamp(plane, 0.0, static_cast<double>(frame.size[along])));
  };
  return {held(std::ceil(ray.lowest(along))), held(std::floor(ray.highest(along)) + 1)};
}

std::optional<ColumnFan> fan_of(const ColumnRays& rays, const VoxelFrame& frame, int along, Range rows) {
  ColumnFan fan = crossings_of(rays, along);
  fan.rows = rows;
  constexpr double most_bent = 0.2;
  if (!(std::abs(fan.bend) * static_cast<double>(rows.end) < most_bent)) return std::nullopt;

  const double low = fan.place(static_cast<double>(rows.begin)), high = fan.place(static_cast<double>(rows.end - 1));
  const auto misses = [&, width = static_cast<double>(frame.size[2 - along])](int64_t plane) {
    const double one = fan.across(plane) + low * fan.lean(plane), other = fan.across(plane) + high * fan.lean(plane);
    return std::max(one, other) <= -1 || std::min(one, other) >= width;
  };
  Range& planes = fan.planes = planes_reached(rays.first, frame, along);
  while (!planes.empty() && misses(planes.begin)) ++planes.begin;
  while (!planes.empty() && misses(planes.end - 1)) --planes.end;
  if (planes.empty()) return fan;

  constexpr double most_pitch = 32;  // Slices to a row, or rows to a slice. Beyond it the rays are walked one by one.
  double reach = 1;
  for (const int64_t plane : {planes.begin, planes.end - 1}) {
    const double pitch = std::abs(fan.pitch(plane));
    if (pitch <= 1 / most_pitch || pitch >= most_pitch || std::abs(fan.lean(plane)) > pitch) return std::nullopt;
    reach = std::max(reach, 1 / pitch);
  }
  // A vector of 16 rows or slices may overhang the detector.
  const double bent = std::abs(fan.bend) * (static_cast<double>(rows.end) + 32 * reach);
  if (bent >= most_bent || fan.pitch(planes.begin) * fan.pitch(planes.end - 1) < 0) return std::nullopt;
  fan.stretch = 1 / ((1 - bent) * (1 - bent));
  return fan;
}

}  // namespace

std::optional<std::array<ColumnFan, 2>> fans_of(const Projection& task, int64_t view, int64_t column) {
  const ViewRays& pose = task.views[view];
  if (pose.cylinder.radius != 0 && std::abs(dot(normalised(pose.row_step), pose.cylinder.tangent)) > 1e-12)
    return std::nullopt;
  const ColumnRays rays = column_rays(task, view, column);
  const auto axis_of = [&](int64_t row) { return main_axis(voxel_ray(pose, task.frame, column, row).span); };
  const int64_t rows = task.stack[1];
  const int first_axis = main_axis(rays.first.span), last_axis = axis_of(rows - 1);
  if (first_axis == 1 || last_axis == 1) return std::nullopt;

  // The rows that share an axis lie together.
  int64_t change = rows;
  if (first_axis != last_axis) {
    for (change = 1; axis_of(change) == first_axis;) ++change;
    if (axis_of(change) != last_axis) return std::nullopt;
  }
  std::array<ColumnFan, 2> fans;
  for (const auto& [index, axis, part] :
       {std::tuple(0, first_axis, Range{0, change}), std::tuple(1, last_axis, Range{change, rows})}) {
    if (part.empty()) continue;
    const std::optional<ColumnFan> fan = fan_of(rays, task.frame, axis, part);
    if (!fan) return std::nullopt;
    fans[index] = *fan;
    fans[index].first_pixel = view * rows * task.stack[0] + column;
  }
  return fans;
}

}  // namespace twinvox::cpu

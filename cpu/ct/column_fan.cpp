#include "core/interval.h"
#include "cpu/ct/fan_projector.h"

namespace twinvox::cpu {
namespace {

/// A column whose rays drift sideways by no more than this, from end to end, counts as upright.
constexpr double negligible_voxels = 1e-7;

int64_t held(double index, int64_t count) {
  return static_cast<int64_t>(std::clamp(index, 0.0, static_cast<double>(count)));
}

/// The planes of the volume that lie before the source. A column's rays share it, and all run the same way.
Range planes_reached(const VoxelRay& ray, const VoxelFrame& frame, int along) {
  return {held(std::ceil(ray.lowest(along)), frame.size[along]),
          held(std::floor(ray.highest(along)) + 1, frame.size[along])};
}

/// Nothing unless the rays are upright, and all run mainly along x or along z.
std::optional<ColumnFan> crossings_of(const Projection& task, int64_t view, int64_t column) {
  const auto ray = [&](int64_t row) { return voxel_ray(task.views[view], task.frame, column, row); };
  const VoxelRay low = ray(0), high = ray(task.stack[1]), under = ray(-task.stack[1]);
  const Vec3 &start = low.start, &span = low.span, start_rise = high.start - start, span_rise = high.span - span;
  const int along = main_axis(span);
  const double drift = std::abs(start_rise.x) + std::abs(start_rise.z) + std::abs(span_rise.x) + std::abs(span_rise.z);
  if (drift > negligible_voxels || along == 1 || main_axis(ray(task.stack[1] - 1).span) != along) return std::nullopt;

  const auto rows = static_cast<double>(task.stack[1]);
  const auto square = [&](const VoxelRay& of) { return of.length * of.length / (span[along] * span[along]); };
  const auto through = [&](double at_start, double change) {
    const double slope = change / span[along];
    return ColumnFan::PerPlane{at_start - slope * start[along], slope};
  };
  return ColumnFan{.first_pixel = view * task.stack[1] * task.stack[0] + column,
                   .rows = task.stack[1],
                   .along = along,
                   .planes = planes_reached(low, task.frame, along),
                   .across = through(start[2 - along], span[2 - along]),
                   .height = through(start.y, span.y),
                   .pitch = through(start_rise.y / rows, span_rise.y / rows),
                   .squared_step = {square(low), (square(high) - square(under)) / (2 * rows),
                                    (square(high) + square(under) - 2 * square(low)) / (2 * rows * rows)}};
}

}  // namespace

std::optional<ColumnFan> fan_of(const Projection& task, int64_t view, int64_t column) {
  const ViewRays& pose = task.views[view];
  if (pose.cylinder.radius != 0 && std::abs(dot(normalised(pose.row_step), pose.cylinder.tangent)) > 1e-12)
    return std::nullopt;
  std::optional<ColumnFan> fan = crossings_of(task, view, column);
  if (!fan) return std::nullopt;

  const auto misses = [&, width = static_cast<double>(task.frame.size[2 - fan->along])](int64_t plane) {
    return fan->across(plane) <= -1 || fan->across(plane) >= width;
  };
  Range& planes = fan->planes;
  while (!planes.empty() && misses(planes.begin)) ++planes.begin;
  while (!planes.empty() && misses(planes.end - 1)) --planes.end;
  if (planes.empty()) return fan;

  constexpr double most_pitch = 32;  // Slices to a row, or rows to a slice. Beyond it the rays go in packets.
  Interval heights;
  for (const int64_t plane : {planes.begin, planes.end - 1}) {
    const double pitch = std::abs(fan->pitch(plane));
    if (pitch <= 1 / most_pitch || pitch >= most_pitch) return std::nullopt;
    heights.add(fan->height(plane));
    heights.add(fan->height(plane) + static_cast<double>(fan->rows - 1) * fan->pitch(plane));
  }
  fan->slices = {held(heights.low - 1, task.frame.size[1]), held(heights.high + 3, task.frame.size[1])};
  if (fan->slices.empty()) planes = {};
  return fan;
}

}  // namespace twinvox::cpu

#include "ct/calibrate/level_views.h"

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

/// The way in which the source moves as its angle grows.
Vec3 way_across(const View& view) { return {std::cos(view.source_angle()), 0, -std::sin(view.source_angle())}; }

}  // namespace

LevelViews::LevelViews(const Geometry& rough, const ReducedScan& scan, int64_t most_rows)
    : geometry_(scan.of_slots(rough)), detector_(scan.grid()), size_(detector_.size) {
  size_[1] = std::min(size_[1], most_rows);
  const Vec3 middle = middle_index(detector_), last = last_index(detector_);
  const double one = crossing(0, middle.y).x, other = crossing(last.x, middle.y).x;
  first_ = std::min(one, other), pitch_ = std::abs(other - one) / last.x;
  height_ = crossing(middle.x, middle.y).y;
  rise_ = std::abs(crossing(middle.x, middle.y + 1).y - height_) * (last.y + 1) / static_cast<double>(size_[1]);
  values_.resize(size_[0] * size_[1] * size_[2]);
  parallel_for(size_[2], [&](int64_t slot) {
    const PixelMap map = geometry_.views[slot].pixel_map(detector_);
    const Vec3 across = way_across(geometry_.views[slot]);
    for (int64_t row = 0, at = slot * size_[1] * size_[0]; row < size_[1]; ++row) {
      const Vec3 start =
          first_ * across + Vec3{0, height_ + rise_ * static_cast<double>(2 * row + 1 - size_[1]) / 2, 0};
      for (int64_t column = 0; column < size_[0]; ++column)
        values_[at++] = scan.at(slot, map, start + pitch_ * static_cast<double>(column) * across);
    }
  });
}

Vec3 LevelViews::crossing(double column, double row) const {
  const View& view = geometry_.views.front();
  const Ray ray = view.rays(detector_).through(column, row);
  const Vec3 across = way_across(view), facing = cross(across, {0, 1, 0});
  const Vec3 point = ray.origin - dot(ray.origin, facing) / dot(ray.direction, facing) * ray.direction;
  return {dot(point, across), point.y, 0};
}

LevelViews::Axis LevelViews::axis_under(const Misalignment& change) const {
  const PixelMap map = corrected({{geometry_.views.front()}}, change).views.front().pixel_map(detector_);
  const auto seen_at = [&](double height) {
    const Vec3 point{0, height, 0};
    return crossing(map.u(point) / map.w(point), map.v(point) / map.w(point));
  };
  const Vec3 low = seen_at(height_), high = seen_at(height_ + rise_);
  const double slope = (high.x - low.x) / (high.y - low.y);
  return {(low.x + slope * (height_ - low.y) - first_) / pitch_, slope};
}

Misalignment LevelViews::change_for(const Axis& axis) const {
  Misalignment change;
  if (axis.slope != 0) change.roll = axis.slope / axis_under({.roll = 1}).slope;
  for (int pass = 0; pass < 2; ++pass) {
    const double here = axis_under(change).column;
    const double next = axis_under({change.offset + detector_.spacing.x, change.roll}).column;
    change.offset += detector_.spacing.x * (axis.column - here) / (next - here);
  }
  return change;
}

}  // namespace twinvox::ct

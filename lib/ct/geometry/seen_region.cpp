#include "ct/geometry/seen_region.h"

#include "core/error.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {

SeenRegion::SeenRegion(const Geometry& geometry, const Grid& detector, bool half_fan) {
  check_distances(geometry);
  double near_side = HUGE_VAL, far_side = HUGE_VAL;
  for (const View& view : geometry.views) {
    Interval heights;
    for (const double row : {-0.5, last_index(detector).y + 0.5}) heights.add(view.rtk().height_of_row(detector, row));
    low_ = std::max(low_, heights.low);
    high_ = std::min(high_, heights.high);
    const Interval sides = view.rtk().untilted_row(detector, middle_index(detector).y);
    near_side = std::min({near_side, -sides.low, sides.high});
    far_side = std::min(far_side, sides.largest_size());
  }
  const RtkView &first = geometry.views.front().rtk(), &last = geometry.views.back().rtk();
  pixel_ = detector.spacing.x * (last.parallel() ? 1 : last.sid / last.sdd);
  const Orbit orbit(geometry.source_angles());
  half_fan = half_fan && orbit.largest_gap() < short_scan_gap;
  if (geometry.parallel()) {
    circle_.radius = half_fan && near_side > 0 ? far_side : near_side;
  } else if (orbit.arc() < pi) {
    // The fans of a narrow arc share a wedge without end, so only the axis can be the centre.
    circle_.radius = std::abs(first.sid) * std::sin(first.fan_angle(near_side));
  } else {
    const FieldOfView circles = field_of_view(geometry, detector);
    circle_ =
        half_fan && near_side > 0 ? std::ranges::max({circles.low, circles.high}, {}, &Circle::radius) : circles.both;
  }
  if (!geometry.parallel()) taper_ = 1 / std::abs(first.sid);
  if (circle_.radius <= 0 || high_ <= low_)
    throw InputError("no point is seen by every view; check the detector's offsets and its origin (--neworigin)");
}

bool SeenRegion::contains(const Vec3& point) const {
  const double radius = norm({point.x - circle_.x, 0, point.z - circle_.z}), shift = radius * taper_;
  return radius <= circle_.radius && point.y >= low_ + shift * std::abs(low_) &&
         point.y <= high_ - shift * std::abs(high_);
}

Grid SeenRegion::grid(const std::optional<Size3>& size, const std::optional<Vec3>& spacing,
                      const Mat3& to_frame) const {
  Vec3 extent = to_frame * Vec3{2 * circle_.radius, high_ - low_, 2 * circle_.radius};
  for (int axis = 0; axis < 3; ++axis) extent[axis] = std::abs(extent[axis]);
  Vec3 step = spacing.value_or(Vec3{pixel_, pixel_, pixel_});
  if (size) {
    const Vec3 count = to_vector(*size);
    step = std::max({extent.x / count.x, extent.y / count.y, extent.z / count.z}) * Vec3{1, 1, 1};
  }
  Size3 needed{};
  for (int axis = 0; axis < 3; ++axis)
    needed[axis] = std::llround(std::clamp(std::ceil(extent[axis] / step[axis] - 1e-6), 1.0, 1e12));
  Grid fitted = centred_grid(size.value_or(needed), step);
  fitted.origin = fitted.origin + to_frame * Vec3{circle_.x, (low_ + high_) / 2, circle_.z};
  return fitted;
}

}  // namespace twinvox::ct

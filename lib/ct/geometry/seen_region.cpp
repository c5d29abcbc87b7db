#include "ct/geometry/seen_region.h"

#include "core/error.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {

SeenRegion::SeenRegion(const Geometry& geometry, const Grid& detector, bool half_fan) {
  const Vec3 last = to_vector(detector.size) - Vec3{1, 1, 1};
  check_distances(geometry);
  double near_side = open_jaw, far_side = open_jaw;
  for (const View& view : geometry.views) {
    const double scale = view.parallel() ? 1 : view.sid / view.sdd;
    const auto height = [&](double row) {
      const double v = detector.position({last.x / 2, row, 0}).y + view.offset_y;
      return (std::cos(radians(view.in_plane)) < 0 ? -1 : 1) * (view.source_y + (v - view.source_y) * scale);
    };
    low_ = std::max(low_, std::min(height(-0.5), height(last.y + 0.5)));
    high_ = std::min(high_, std::max(height(-0.5), height(last.y + 0.5)));
    const double left = view.untilted(column_position(detector, 0));
    const double right = view.untilted(column_position(detector, last.x));
    near_side = std::min({near_side, -std::min(left, right), std::max(left, right)});
    far_side = std::min(far_side, std::max(std::abs(left), std::abs(right)));
    pixel_ = detector.spacing.x * std::abs(scale);
  }
  const Orbit orbit(geometry.source_angles(), 2 * pi);
  half_fan = half_fan && orbit.largest_gap() < radians(20);
  if (geometry.parallel()) {
    circle_.radius = half_fan && near_side > 0 ? far_side : near_side;
  } else if (orbit.arc() < pi) {
    // The fans of a narrow arc share a wedge without end, so only the axis can be the centre.
    const View& view = geometry.views.front();
    circle_.radius = std::abs(view.sid) * std::sin(view.fan_angle(near_side));
  } else {
    const FieldOfView circles = field_of_view(geometry, detector);
    circle_ =
        half_fan && near_side > 0 ? std::ranges::max({circles.low, circles.high}, {}, &Circle::radius) : circles.both;
  }
  if (!geometry.parallel()) taper_ = 1 / std::abs(geometry.views.front().sid);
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

#include "ct/displacement.h"

namespace twinvox::ct {
namespace {

/// The untilted positions of a view's outermost columns, the lower first.
std::pair<double, double> edges_of(const View& view, const Grid& detector) {
  return std::minmax({view.untilted(column_position(detector, 0)),
                      view.untilted(column_position(detector, static_cast<double>(detector.size[0] - 1)))});
}

/// How far from the axis every view sees on the low and on the high side.
FieldOfView reach_from_axis(const Geometry& geometry, const Grid& detector, const std::optional<OffsetBounds>& bounds) {
  double low = open_jaw, high = open_jaw;
  for (View view : geometry.views) {
    const OffsetBounds offsets = bounds.value_or(OffsetBounds{view.offset_x, view.offset_x});
    for (const double offset : {offsets.low, offsets.high}) {
      view.offset_x = offset;
      const auto [first, last] = edges_of(view, detector);
      low = std::min(low, -first);
      high = std::min(high, last);
    }
  }
  return {{0, 0, low}, {0, 0, high}, {0, 0, std::min(low, high)}};
}

}  // namespace

Displacement::Displacement(const Geometry& geometry, const Grid& detector, DisplacedWeights method, bool whole_turn,
                           const std::optional<OffsetBounds>& bounds)
    : follows_circle_(method != DisplacedWeights::basic && whole_turn && !geometry.parallel() &&
                      geometry.views.size() > 2) {
  const FieldOfView seen =
      follows_circle_ ? field_of_view(geometry, detector) : reach_from_axis(geometry, detector, bounds);
  overlap_ = seen.both;
  side_ = seen.high.radius > seen.low.radius ? 1 : -1;
  const double least_imbalance = method == DisplacedWeights::basic ? 0.1 : 0.05;
  significant_ = std::abs(seen.high.radius - seen.low.radius) >= least_imbalance * (seen.high.radius + seen.low.radius);

  double least_shift = 0, greatest_shift = 0;
  for (const View& view : geometry.views) {
    const auto [first, last] = edges_of(view, detector);
    const double low = view.fan_angle(first), high = view.fan_angle(last);
    const double shift = ((low + high) / 2 - centre_angle(view)) / (high - low);
    least_shift = std::min(least_shift, shift);
    greatest_shift = std::max(greatest_shift, shift);
  }
  changes_side_ = least_shift < -0.1 && greatest_shift > 0.1;

  const View& view = geometry.views.front();
  const double reach = follows_circle_
                           ? view.sid * std::tan(std::asin(std::clamp(overlap_.radius / view.sid, -1.0, 1.0)))
                           : overlap_.radius;
  overlap_pixels_ = 2 * reach * (view.parallel() ? 1 : std::abs(view.sdd / view.sid)) / detector.spacing.x;
}

double Displacement::centre_angle(const View& view) const {
  if (!follows_circle_) return 0;
  const Vec3 source = view.source();
  const double turn = std::atan2(overlap_.z - source.z, overlap_.x - source.x) - std::atan2(-source.z, -source.x);
  return view.handedness() * std::remainder(turn, 2 * pi);
}

void Displacement::to_weights(const View& view, std::span<double> fan_angles) const {
  const Vec3 source = view.source();
  const double centre = centre_angle(view), edge = view.fan_angle(overlap_.radius);
  const double distance = std::hypot(overlap_.x - source.x, overlap_.z - source.z);
  for (double& angle : fan_angles) {
    const double across = follows_circle_ ? distance * std::sin(angle - centre) / overlap_.radius : angle / edge;
    angle = 1 + side_ * (std::abs(across) < 1 ? std::sin(pi / 2 * across) : std::copysign(1.0, across));
  }
}

}  // namespace twinvox::ct

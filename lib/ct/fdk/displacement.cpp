#include "ct/fdk/displacement.h"

namespace twinvox::ct {
namespace {

/// How far from the axis some rows of every view see on the low and on the high side.
FieldOfView reach_from_axis(const Geometry& geometry, const Grid& detector, const std::optional<OffsetBounds>& bounds,
                            std::initializer_list<double> rows) {
  double low = HUGE_VAL, high = HUGE_VAL;
  for (const View& view : geometry.views) {
    RtkView shifted = view.rtk();
    const OffsetBounds offsets = bounds.value_or(OffsetBounds{shifted.offset_x, shifted.offset_x});
    for (const double offset : {offsets.low, offsets.high}) {
      shifted.offset_x = offset;
      for (const double row : rows) {
        const auto [first, last] =
            with_less_roll(shifted, shifted.in_plane).untilted_row(level_grid(view, detector), row);
        low = std::min(low, -first);
        high = std::min(high, last);
      }
    }
  }
  return {{0, 0, low}, {0, 0, high}, {0, 0, std::min(low, high)}};
}

}  // namespace

Displacement::Displacement(const Geometry& geometry, const Grid& detector, DisplacedWeights method, bool full_scan,
                           const std::optional<OffsetBounds>& bounds)
    : follows_circle_(method != DisplacedWeights::basic && full_scan && !geometry.parallel() &&
                      geometry.views.size() > 2) {
  const FieldOfView middle = reach_from_axis(geometry, detector, bounds, {middle_index(detector).y});
  const FieldOfView seen = follows_circle_ ? field_of_view(geometry, detector) : middle;
  // The weights must reach zero within the row that a roll leaves the least room.
  overlap_ =
      follows_circle_ ? seen.both : reach_from_axis(geometry, detector, bounds, {0, last_index(detector).y}).both;
  middle_row_overlaps = middle.both.radius > 0;
  side = seen.high.radius > seen.low.radius ? 1 : -1;
  const double least_imbalance = method == DisplacedWeights::basic ? 0.1 : 0.05;  // As in RTK.
  is_significant =
      std::abs(seen.high.radius - seen.low.radius) >= least_imbalance * (seen.high.radius + seen.low.radius);

  Interval shifts;
  for (const View& view : geometry.views) {
    const View level = level_view(view);
    const auto [first, last] = level.rtk().untilted_row(level_grid(view, detector), middle_index(detector).y);
    const double low = level.rtk().fan_angle(first), high = level.rtk().fan_angle(last);
    shifts.add(((low + high) / 2 - centre_angle(level)) / (high - low));
  }
  constexpr double clear_shift = 0.1;  // Of the width. A centred detector may wobble to both sides by less.
  changes_side = shifts.low < -clear_shift && shifts.high > clear_shift;

  const RtkView& view = geometry.views.front().rtk();
  const double reach = follows_circle_
                           ? view.sid * std::tan(std::asin(std::clamp(overlap_.radius / view.sid, -1.0, 1.0)))
                           : overlap_.radius;
  overlap_pixels = 2 * reach * view.magnification() / detector.spacing.x;
}

double Displacement::centre_angle(const View& view) const {
  if (!follows_circle_) return 0;
  const Vec3 source = view.vectors().source;
  const double angle = std::atan2(overlap_.z - source.z, overlap_.x - source.x) - std::atan2(-source.z, -source.x);
  return view.handedness() * std::remainder(angle, 2 * pi);
}

void Displacement::to_weights(const View& view, std::span<double> fan_angles) const {
  const Vec3 source = view.vectors().source;
  const double centre = centre_angle(view), edge = view.rtk().fan_angle(overlap_.radius);
  const double distance = std::hypot(overlap_.x - source.x, overlap_.z - source.z);
  for (double& angle : fan_angles) {
    const double across = follows_circle_ ? distance * std::sin(angle - centre) / overlap_.radius : angle / edge;
    angle = 1 + side * (std::abs(across) < 1 ? std::sin(pi / 2 * across) : std::copysign(1.0, across));
  }
}

}  // namespace twinvox::ct

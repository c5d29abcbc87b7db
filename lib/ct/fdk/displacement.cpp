#include "ct/fdk/displacement.h"

namespace twinvox::ct {
namespace {

/// The untilted positions of a row's outermost pixels, the lower first.
std::pair<double, double> edges_of(const LevelView& level, double row) {
  const auto edge = [&](int64_t column) {
    return level.view.untilted(level.detector.position({static_cast<double>(column), row, 0}).x);
  };
  return std::minmax({edge(0), edge(level.detector.size[0] - 1)});
}

double middle_row(const Grid& detector) { return static_cast<double>(detector.size[1] - 1) / 2; }

/// How far from the axis some rows of every view see on the low and on the high side.
FieldOfView reach_from_axis(const Geometry& geometry, const Grid& detector, const std::optional<OffsetBounds>& bounds,
                            std::initializer_list<double> rows) {
  double low = open_jaw, high = open_jaw;
  for (View view : geometry.views) {
    const OffsetBounds offsets = bounds.value_or(OffsetBounds{view.offset_x, view.offset_x});
    for (const double offset : {offsets.low, offsets.high}) {
      view.offset_x = offset;
      const LevelView level(view, detector);
      for (const double row : rows) {
        const auto [first, last] = edges_of(level, row);
        low = std::min(low, -first);
        high = std::min(high, last);
      }
    }
  }
  return {{0, 0, low}, {0, 0, high}, {0, 0, std::min(low, high)}};
}

}  // namespace

Displacement::Displacement(const Geometry& geometry, const Grid& detector, DisplacedWeights method, bool whole_turn,
                           const std::optional<OffsetBounds>& bounds)
    : follows_circle_(method != DisplacedWeights::basic && whole_turn && !geometry.parallel() &&
                      geometry.views.size() > 2) {
  const FieldOfView middle = reach_from_axis(geometry, detector, bounds, {middle_row(detector)});
  const FieldOfView seen = follows_circle_ ? field_of_view(geometry, detector) : middle;
  // The weights must reach zero within the row that a roll leaves the least room.
  overlap_ =
      follows_circle_ ? seen.both : reach_from_axis(geometry, detector, bounds, {0, 2 * middle_row(detector)}).both;
  middle_row_overlaps_ = middle.both.radius > 0;
  side_ = seen.high.radius > seen.low.radius ? 1 : -1;
  const double least_imbalance = method == DisplacedWeights::basic ? 0.1 : 0.05;
  significant_ = std::abs(seen.high.radius - seen.low.radius) >= least_imbalance * (seen.high.radius + seen.low.radius);

  double least_shift = 0, greatest_shift = 0;
  for (const View& view : geometry.views) {
    const LevelView level(view, detector);
    const auto [first, last] = edges_of(level, middle_row(detector));
    const double low = level.view.fan_angle(first), high = level.view.fan_angle(last);
    const double shift = ((low + high) / 2 - centre_angle(level.view)) / (high - low);
    least_shift = std::min(least_shift, shift);
    greatest_shift = std::max(greatest_shift, shift);
  }
  changes_side_ = least_shift < -0.1 && greatest_shift > 0.1;

  const View& view = geometry.views.front();
  const double reach = follows_circle_
                           ? view.sid * std::tan(std::asin(std::clamp(overlap_.radius / view.sid, -1.0, 1.0)))
                           : overlap_.radius;
  overlap_pixels_ = 2 * reach * view.magnification() / detector.spacing.x;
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

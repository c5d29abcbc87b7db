#include "ct/calibrate/opposite_rays.h"

#include "core/parallel.h"

namespace twinvox::ct {

SlotAngles::SlotAngles(const Geometry& slots, double widest_gap)
    : angles_(slots.source_angles()), widest_gap_(widest_gap) {
  for (int64_t slot = 0; slot < std::ssize(angles_); ++slot) order_.emplace_back(angles_[slot], slot);
  std::ranges::sort(order_);
}

std::optional<OtherEnd> SlotAngles::other_end(int64_t slot, double fan_angle) const {
  const double angle = wrap(angles_[slot] + pi - 2 * fan_angle);
  const auto count = std::ssize(order_);
  const int64_t next = std::ranges::lower_bound(order_, std::pair(angle, int64_t{0})) - order_.begin();
  constexpr double reach_steps = 1.501;  // From the middle of a gap. A scan of 180 degrees needs a step past its end.
  for (const int64_t shift : {0, -1, 1}) {
    const auto& [from, before] = order_[(next + shift + 2 * count - 1) % count];
    const auto& [to, after] = order_[(next + shift + count) % count];
    const double gap = wrap(to - from), fraction = std::remainder(angle - from, 2 * pi) / gap;
    if (gap > 1e-9 && gap <= widest_gap_ && std::abs(fraction - 0.5) <= reach_steps)
      return OtherEnd{before, after, static_cast<float>(fraction)};
  }
  return std::nullopt;
}

int64_t SlotAngles::neighbour(int64_t slot, int direction) const {
  const int64_t place = std::ranges::lower_bound(order_, std::pair(angles_[slot], slot)) - order_.begin();
  const auto& [angle, next] = order_[(place + direction + std::ssize(order_)) % std::ssize(order_)];
  return wrap(direction * (angle - angles_[slot])) <= widest_gap_ ? next : slot;
}

OppositeRays::OppositeRays(const Geometry& rough, const ReducedScan& scan, const Misalignment& change)
    : scan_(scan), geometry_(corrected(scan.of_slots(rough), change)), angles_(geometry_, scan.widest_gap()) {
  const Grid& grid = scan.grid();
  const auto [offset, roll] = steps(scan);
  const std::array<Misalignment, 5> trials{{{}, {offset / 2, 0}, {-offset / 2, 0}, {0, roll / 2}, {0, -roll / 2}}};
  for (size_t trial = 0; trial < trials.size(); ++trial)
    for (const View& view : corrected(geometry_, trials[trial]).views) maps_[trial].push_back(view.pixel_map(grid));

  const auto [low, high] = geometry_.views.front().rtk().untilted_row(grid, middle_index(grid).y);
  const double reach = std::min(-low, high), width = high - low;
  // Rays fall anywhere between pixels, so that the smoothing of noise by interpolation favours no offset.
  pitch_ = std::numbers::phi * width / last_index(grid).x;
  constexpr double least_reach = 3;  // In pitches. A narrower strip has too few rays to compare.
  if (reach >= least_reach * pitch_) columns_ = static_cast<int64_t>(2 * reach / pitch_);
}

Misalignment OppositeRays::steps(const ReducedScan& scan) {
  const Grid& grid = scan.grid();
  const double half_height = 0.5 * static_cast<double>(grid.size[1]) * grid.spacing.y, step = 0.5 * grid.spacing.x;
  return {step, scan.shows_roll() ? degrees(step / half_height) : 0};
}

double OppositeRays::position_of(int64_t column) const {
  return pitch_ * static_cast<double>(2 * column - columns_ + 1) / 2;
}

double OppositeRays::fan_angle(int64_t slot, int64_t column) const {
  return geometry_.parallel() ? 0 : geometry_.views[slot].rtk().fan_angle(position_of(column));
}

Vec3 OppositeRays::foot_of(int64_t slot, int64_t column) const {
  const double fan = fan_angle(slot, column), angle = angles_[slot] - fan;
  return position_of(column) * std::cos(fan) * Vec3{std::cos(angle), 0, -std::sin(angle)};
}

Overlap OppositeRays::overlap(int64_t pairs, bool linearises) const {
  std::vector<int64_t> slots;
  for (const auto& [angle, slot] : angles_.in_order())
    if (columns_ > 0 && (other_end(slot, 0) || other_end(slot, columns_ - 1))) slots.push_back(slot);
  if (slots.empty()) return Overlap({0, 0, 0});
  const int64_t rows = divide_up(2 * scan_.grid().size[1], 3);
  const double share = std::sqrt(static_cast<double>(pairs) / static_cast<double>(columns_ * rows * std::ssize(slots)));
  const auto thinned = [&](int64_t count) {
    return std::min(count, 1 + static_cast<int64_t>(share * static_cast<double>(count)));
  };
  Overlap overlap({columns_, thinned(rows), thinned(std::ssize(slots))});
  parallel_for(overlap.size[2],
               [&](int64_t z) { fill_view(overlap, z, slots[z * std::ssize(slots) / overlap.size[2]], linearises); });
  return overlap;
}

void OppositeRays::fill_view(Overlap& overlap, int64_t z, int64_t slot, bool linearises) const {
  const RtkView& view = geometry_.views[slot].rtk();
  const double row_pitch = last_index(scan_.grid()).y / static_cast<double>(overlap.size[1]);
  std::vector<double> heights(overlap.size[1]), cone(heights.size());
  for (size_t y = 0; y < heights.size(); ++y)
    heights[y] = view.height_of_row(scan_.grid(), row_pitch * (static_cast<double>(y) + 0.5));
  const int64_t earlier = angles_.neighbour(slot, -1), later = angles_.neighbour(slot, 1);
  const double swept = wrap(angles_[later] - angles_[earlier]);
  const double source_height = geometry_.views[slot].vectors().source.y;
  const bool has_cone = !view.parallel() && swept > 1e-9 && scan_.shows_roll();
  const double rise = has_cone ? scan_.grid().spacing.y * view.sid / view.sdd : 0;

  for (int64_t x = 0; x < columns_; ++x) {
    const std::optional<OtherEnd> other = other_end(slot, x);
    if (!other) continue;
    const Vec3 foot = foot_of(slot, x), earlier_foot = foot_of(earlier, x), later_foot = foot_of(later, x);
    for (int64_t y = 0; y < overlap.size[1]; ++y) {
      const Vec3 up{0, heights[y], 0}, point = foot + up;
      const auto is_seen = [&](int64_t by) { return scan_.sees(maps_[0][by], point); };
      if (!is_seen(slot) || !is_seen(other->before) || !is_seen(other->after)) continue;
      const auto ends = [&](int trial) {
        const auto from = [&](int64_t by) { return scan_.at(by, maps_[trial][by], point); };
        const float before = from(other->before);
        return Eigen::Vector2f(from(slot), before + other->fraction * (from(other->after) - before));
      };
      RayPair& pair = overlap.at(x, y, z);
      pair.weight = 1;
      pair.ends.col(0) = ends(0);
      if (!linearises) continue;
      pair.ends.col(1) = ends(1) - ends(2);
      pair.ends.col(2) = ends(3) - ends(4);
      if (!has_cone) continue;

      // Off the central plane the two rays part towards the object's rim. By John's equation (1938), their difference
      // has a slope across the axis of twice the cone angle times the derivative by height and by angle.
      const auto upward_slope = [&](int64_t by, const Vec3& at) {
        const auto value = [&](double above) { return scan_.at(by, maps_[0][by], at + Vec3{0, above, 0}); };
        return (value(rise) - value(-rise)) / (2 * rise);
      };
      const double twist = (upward_slope(later, later_foot + up) - upward_slope(earlier, earlier_foot + up)) / swept;
      const double growth = 2 * (point.y - source_height) / view.sid * twist * pitch_;
      pair.ends(0, 0) += static_cast<float>(cone[y] + growth / 2);
      cone[y] += growth;
    }
  }
}

}  // namespace twinvox::ct

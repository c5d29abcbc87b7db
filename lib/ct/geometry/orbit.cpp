#include "ct/geometry/orbit.h"

#include <algorithm>
#include <numeric>

namespace twinvox::ct {

constexpr double same_angle_radians = 1e-6;  // Nearer angles differ by rounding.
// In usual steps: a gap that is more than jitter, and a view so near to the one before that it repeats it.
constexpr double uneven_gap_steps = 1.25, repeat_steps = 0.1;

Orbit::Orbit(std::vector<double> angles, double period)
    : angles_(std::move(angles)), period_(period), order_(angles_.size()), gaps_(angles_.size()) {
  for (double& angle : angles_) angle = wrap(angle, period);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](size_t view) { return angles_[view]; });
  for (size_t rank = 0; rank + 1 < order_.size(); ++rank)
    gaps_[rank] = angles_[order_[rank + 1]] - angles_[order_[rank]];
  gaps_.back() = period - (angles_[order_.back()] - angles_[order_.front()]);
  last_ = std::ranges::max_element(gaps_) - gaps_.begin();
  distinct_ = static_cast<double>(std::ranges::count_if(gaps_, [](double gap) { return gap > same_angle_radians; }));
}

bool Orbit::has_gap() const {
  return largest_gap() >= short_scan_gap && largest_gap() > uneven_gap_steps * period_ / distinct_;
}

std::optional<double> Orbit::second_gap() const {
  double largest = 0;
  for (size_t rank = 0; rank < gaps_.size(); ++rank) largest = std::max(largest, rank == last_ ? 0 : gaps_[rank]);
  if (largest < short_scan_gap || largest * (distinct_ - 1) < 2 * arc()) return std::nullopt;
  return largest;
}

std::vector<size_t> Orbit::without_repeats() const {
  // The usual step is the gap in which the median point of the arc lies, however many tiny gaps there are.
  std::vector<double> steps = gaps_, covered(gaps_.size());
  steps[last_] = 0;
  std::ranges::sort(steps);
  std::partial_sum(steps.begin(), steps.end(), covered.begin());
  const double usual_step = steps[std::ranges::lower_bound(covered, covered.back() / 2) - covered.begin()];
  std::vector<size_t> kept;
  double travelled = period_;
  for (size_t count = 1; count <= order_.size(); ++count) {
    const size_t rank = (last_ + count) % order_.size();
    if (travelled > repeat_steps * usual_step) {
      kept.push_back(order_[rank]);
      travelled = 0;
    }
    travelled += gaps_[rank];
  }
  return kept;
}

std::vector<double> Orbit::shares(bool open) const {
  const size_t count = order_.size();
  std::vector<double> shares(count);
  for (size_t rank = 0; rank < count; ++rank) {
    const size_t previous = (rank + count - 1) % count;
    const double before = gaps_[open && previous == last_ ? rank : previous];
    const double after = gaps_[open && rank == last_ ? previous : rank];
    shares[order_[rank]] = (before + after) / 2;
  }
  return shares;
}

double parker_weight(double arc, double travelled, double fan_angle) {
  const double excess = (arc - pi) / 2, remaining = std::max(0.0, arc - travelled);
  const auto rising = [](double fraction) { return 1 - std::cos(pi * fraction); };
  if (travelled < 2 * (excess + fan_angle)) return rising(travelled / (2 * (excess + fan_angle)));
  if (remaining < 2 * (excess - fan_angle)) return rising(remaining / (2 * (excess - fan_angle)));
  return 2;
}

}  // namespace twinvox::ct

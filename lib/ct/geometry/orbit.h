#pragma once

#include <optional>
#include <vector>

#include "core/vector.h"

namespace twinvox::ct {

inline constexpr double short_scan_gap = radians(20);  ///< RTK's default for --short.

/// How angles, in radians, are spread over a circle of some period.
class Orbit {
 public:
  Orbit(std::vector<double> angles, double period = 2 * pi);

  double largest_gap() const { return gaps_[last_]; }
  /// Whether the largest gap is at least short_scan_gap, and stands out from the other steps.
  bool has_gap() const;
  /// The largest gap within the arc, if the same holds of it.
  std::optional<double> second_gap() const;

  /// The arc starts after the largest gap, and ends before it.
  double start() const { return angles_[order_[(last_ + 1) % order_.size()]]; }
  double arc() const { return period_ - largest_gap(); }

  /// The indices from start to end, without those that repeat an angle, as further revolutions and frames do.
  std::vector<size_t> without_repeats() const;

  /// For each angle, half the way to each of its neighbours. With `open`, the largest gap lies outside the scan,
  /// and each end gets its one step in its place.
  std::vector<double> shares(bool open) const;

 private:
  std::vector<double> angles_;
  double period_;
  std::vector<size_t> order_;
  std::vector<double> gaps_;  // After each angle, in rising order.
  size_t last_;
  double distinct_;
};

/// Parker's weight (1982), from 0 to 2, of a ray at `fan_angle` when the source is `travelled` along an `arc` ≥ π.
double parker_weight(double arc, double travelled, double fan_angle);

}  // namespace twinvox::ct

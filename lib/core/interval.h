#pragma once

#include <algorithm>
#include <limits>

namespace twinvox {

/// The least and the greatest of some numbers. It starts empty.
struct Interval {
  double low = std::numeric_limits<double>::infinity(), high = -std::numeric_limits<double>::infinity();

  void add(double value) { low = std::min(low, value), high = std::max(high, value); }
  bool contains(double value) const { return value >= low && value <= high; }
  double length() const { return high - low; }
  double largest_size() const { return std::max(-low, high); }
};

}  // namespace twinvox

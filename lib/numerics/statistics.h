#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "core/quantile.h"
#include "core/split_mix.h"
#include "core/vector.h"

namespace twinvox {

inline double total_of(std::span<const float> values) { return std::reduce(values.begin(), values.end(), 0.0); }
inline double mean_value(std::span<const float> values) {
  return total_of(values) / static_cast<double>(values.size());
}

/// The upper median; zero if there are no values.
inline double median(std::vector<double> values) { return values.empty() ? 0 : quantile_of(values, 0.5); }

/// The standard deviation of normal values around zero, whatever a minority of them does.
inline double robust_spread(std::vector<double> values) {
  constexpr double sigma_per_median_deviation = 1.4826;
  for (double& value : values) value = std::abs(value);
  return sigma_per_median_deviation * median(std::move(values));
}

/// The standard distributions differ between libraries, and results must not.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : bits_{SplitMix{seed}() ^ stream} {}

  /// In [0, 1).
  double uniform() { return static_cast<double>(bits_() >> 11) * 0x1p-53; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * pi * uniform());
  }

 private:
  SplitMix bits_;
};

}  // namespace twinvox

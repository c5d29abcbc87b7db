#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.h"

// From a detector's counts to line integrals, pixel by pixel. NaN marks a gap: a pixel without a reading.

namespace twinvox {

/// The open beam of a view: the sum of two flat images, each times its share.
struct Exposure {
  int flats[2]{};
  float shares[2]{1, 0};

  TWINVOX_HOST_DEVICE float transmission(float count, float dark, float one_flat, float other_flat) const {
    const float share = (count - dark) / (shares[0] * one_flat + shares[1] * other_flat);
    return std::abs(share) < HUGE_VALF ? share : NAN;
  }
};

/// A line integral is minus the logarithm of transmission().
struct Logarithm {
  float dark = 0, beam = 1;  ///< The second is less the first.
  float least = 1e-5F;       ///< Above the dark level.
  bool zero_is_air = false;

  TWINVOX_HOST_DEVICE float transmission(float count) const {
    const float signal = count - dark;
    return zero_is_air && count == 0 ? 1 : (signal < least ? least : signal) / beam;
  }
};

/// Fills the gap that starts at `x` by interpolation between the nearest numbers of its row, which `at` gives. A row
/// without any becomes `if_none`. Returns the gap's end.
template <typename Read>
TWINVOX_HOST_DEVICE int bridge_gap(int x, int width, float if_none, const Read& at, float* row) {
  int end = x + 1;
  while (end < width && std::isnan(at(end))) ++end;
  const float right = end < width ? at(end) : x > 0 ? at(x - 1) : if_none, left = x > 0 ? at(x - 1) : right;
  for (int k = x; k < end; ++k)
    row[k] = left + (right - left) * (static_cast<float>(k - x + 1) / static_cast<float>(end - x + 1));
  return end;
}

/// The middle pixel of three rows, or the median of the nine around it if it exceeds that by more than `excess`.
/// `left` and `right` are the columns beside `x`.
TWINVOX_HOST_DEVICE float without_zinger(const float* above, const float* row, const float* below, int left, int x,
                                         int right, float excess) {
  const auto low = [](float a, float b) { return a < b ? a : b; };
  const auto high = [](float a, float b) { return a < b ? b : a; };
  const auto middle = [&](float a, float b, float c) { return high(low(a, b), low(high(a, b), c)); };
  const auto lowest_in = [&](int k) { return low(low(above[k], row[k]), below[k]); };
  const auto middle_in = [&](int k) { return middle(above[k], row[k], below[k]); };
  const auto highest_in = [&](int k) { return high(high(above[k], row[k]), below[k]); };
  const float median = middle(high(high(lowest_in(left), lowest_in(x)), lowest_in(right)),
                              middle(middle_in(left), middle_in(x), middle_in(right)),
                              low(low(highest_in(left), highest_in(x)), highest_in(right)));
  return row[x] - median > excess ? median : row[x];
}

/// The mean of a bin. Integers stay whole, as in ITK.
TWINVOX_HOST_DEVICE float bin_mean(double sum, double count, bool rounds) {
  return static_cast<float>(rounds ? std::floor(sum / count + 0.5) : sum / count);
}

/// The value itself if there are no terms.
TWINVOX_HOST_DEVICE float polynomial_of(float value, const double* coefficients, int terms) {
  double sum = 0;
  for (int power = terms; power-- > 0;) sum = sum * value + coefficients[power];
  return terms == 0 ? value : static_cast<float>(sum);
}

/// Which of some equal sectors of a scan holds a view. Sector k starts at view k × views / sectors.
TWINVOX_HOST_DEVICE std::int64_t sector_of(std::int64_t view, std::int64_t views, std::int64_t sectors) {
  return ((view + 1) * sectors - 1) / views;
}

}  // namespace twinvox

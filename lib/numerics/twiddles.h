#pragma once

#include <vector>

#include "core/vector.h"
#include "maths/fft.h"

namespace twinvox {

/// The table for the passes of maths/fft.h.
template <typename Scalar>
std::vector<Twiddles<Scalar>> twiddle_table(int length) {
  std::vector<Twiddles<Scalar>> table(length / 2);
  for (int quarter = length / 4; quarter >= 1; quarter /= 4) {
    for (int index = 0; index < quarter; ++index) {
      const auto power = [&](int exponent) {
        const double angle = -pi * exponent * index / (2.0 * quarter);
        return Complex<Scalar>{static_cast<Scalar>(std::cos(angle)), static_cast<Scalar>(std::sin(angle))};
      };
      table[quarter + index] = {power(1), power(2), power(3)};
    }
  }
  return table;
}

}  // namespace twinvox

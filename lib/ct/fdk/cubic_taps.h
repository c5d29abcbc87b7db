#pragma once

#include <array>

namespace twinvox::ct {

/// Lagrange's weights of the samples at −1, 0, 1 and 2, for the value at `t`.
inline std::array<float, 4> cubic_taps(float t) {
  return {-t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2, -(t + 1) * t * (t - 2) / 2,
          (t + 1) * t * (t - 1) / 6};
}

}  // namespace twinvox::ct

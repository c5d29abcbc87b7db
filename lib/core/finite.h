#pragma once

#include <cmath>
#include <limits>
#include <span>

namespace twinvox {

/// Has no early exit, so that it vectorises.
inline bool all_finite(std::span<const float> values) {
  int bad = 0;
  for (const float value : values) bad |= static_cast<int>(!(std::abs(value) <= std::numeric_limits<float>::max()));
  return bad == 0;
}

}  // namespace twinvox

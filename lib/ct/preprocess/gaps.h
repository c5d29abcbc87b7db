#pragma once

#include <algorithm>
#include <span>

#include "core/finite.h"
#include "maths/view_correction.h"

namespace twinvox::ct {

/// Replaces each NaN by interpolation between the nearest numbers of its row. A row without any becomes `if_none`.
inline void bridge_gaps(std::span<float> pixels, int64_t width, float if_none) {
  constexpr int stretch = 128;  // Most hold no gap, which a vectorised test shows.
  const auto columns = static_cast<int>(width);
  for (; !pixels.empty(); pixels = pixels.subspan(width)) {
    for (int start = 0; start < columns; start += stretch) {
      const int end = std::min(columns, start + stretch);
      if (all_finite(pixels.subspan(start, end - start))) continue;
      for (int x = start; x < end; ++x)
        if (std::isnan(pixels[x])) bridge_gap(x, columns, if_none, [&](int k) { return pixels[k]; }, pixels.data());
    }
  }
}

}  // namespace twinvox::ct

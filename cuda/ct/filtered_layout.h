#pragma once

#include "core/range.h"

namespace twinvox::cuda {

/// How filtered views lie in device memory: row by row, each filled with zeros to a whole number of 16-byte copies.
struct FilteredLayout {
  FilteredLayout(int filtered_columns, int filtered_rows)
      : columns(filtered_columns), rows(filtered_rows), pitch(static_cast<int>(round_up(filtered_columns, 4))) {}

  constexpr int64_t view_stride() const { return int64_t{rows} * pitch; }

  int columns, rows, pitch;
};

}  // namespace twinvox::cuda

#pragma once

#include "backend/ct_operations.h"

namespace twinvox {

/// How views that the CPU has filtered lie in memory: column by column, so that the rotation axis is contiguous.
/// Zeros surround each view for two pixels, and whole vectors may be read well past any pixel.
struct ColumnLayout {
  static constexpr int row_group = 16;         ///< The filter writes this many rows at a time.
  static constexpr int overread_floats = 256;  ///< Room for the vectors read past the last view.

  ColumnLayout(int filtered_columns, int most_rows)
      : columns(filtered_columns), pitch(round_up(most_rows + 2, row_group) + row_group) {}

  int64_t view_stride() const { return (columns + 2) * pitch; }
  /// Where column 0, row 0 of a slot lies.
  int64_t view_offset(int slot) const { return 3 * pitch + slot * view_stride(); }
  int64_t floats(int views) const { return view_offset(views) + overread_floats; }

  int columns;
  int64_t pitch;
};

/// The scratch that the CPU needs to filter a view.
inline int64_t filter_scratch_floats(const ViewFilter& filter) {
  return (int64_t{filter.length()} + filter.row.measured_columns) * ColumnLayout::row_group;
}

}  // namespace twinvox

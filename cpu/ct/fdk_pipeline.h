#pragma once

#include "backend/ct_operations.h"

namespace twinvox::cpu {

/// How filtered views lie in memory: column by column, so that the rotation axis is contiguous.
/// Zeros surround each view for two pixels, and whole vectors may be read well past any pixel.
struct FilteredLayout {
  static constexpr int row_group = 16;         ///< The filter writes this many rows at a time.
  static constexpr int overread_floats = 256;  ///< Room for the vectors read past the last view.

  FilteredLayout(int filtered_columns, int most_rows)
      : columns(filtered_columns), pitch(round_up(most_rows + 2, row_group) + row_group) {}

  int64_t view_stride() const { return (columns + 2) * pitch; }
  /// Where column 0, row 0 of a slot lies.
  int64_t view_offset(int slot) const { return 3 * pitch + slot * view_stride(); }
  int64_t floats(int views) const { return view_offset(views) + overread_floats; }

  int columns;
  int64_t pitch;
};

/// The scratch that filter_view needs.
int64_t filter_scratch_floats(const ViewFilter& filter);

/// Weights and filters one view. `staged` holds its column weights and then its measured rows, and is overwritten.
void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const FilteredLayout& layout, float* filtered);

/// Adds a batch of filtered views to a slab. Each voxel sums them in order, whatever the thread count.
void backproject(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                 const float* filtered, float* voxels);

Memory fdk_pipeline_memory(const ViewFilter& filter, const FdkCapacity& capacity);
std::unique_ptr<FdkPipeline> make_fdk_pipeline(const ViewFilter& filter, const FdkCapacity& capacity);

}  // namespace twinvox::cpu

#pragma once

#include "backend/column_layout.h"
#include "cpu/backend.h"

namespace twinvox::cpu {

/// Adds a batch of filtered views to a slab. Each voxel sums them in order, whatever the thread count.
void backproject(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout, const float* filtered,
                 float* voxels);

/// How a view lies in a slot of a ColumnLayout if it is stored row by row. Zeros surround it for one pixel, and for
/// two below.
struct RowByRow {
  explicit RowByRow(const ColumnLayout& layout) : pitch(layout.columns + 2) {}
  /// Where column 0, row 0 lies in the slot.
  int64_t origin() const { return pitch + 1; }

  int64_t pitch;
};

/// Like filter_view() and backproject(), for views that lie RowByRow. They are the quicker for a few slices.
void filter_view_by_rows(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged,
                         float* scratch, const ColumnLayout& layout, float* filtered);
void backproject_slices(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                        const float* filtered, float* voxels);

Memory fdk_pipeline_memory(const ViewFilter& filter, const FdkCapacity& capacity);
std::unique_ptr<FdkPipeline> make_fdk_pipeline(const ViewFilter& filter, const FdkCapacity& capacity);

}  // namespace twinvox::cpu

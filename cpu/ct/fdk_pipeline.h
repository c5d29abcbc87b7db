#pragma once

#include "backend/column_layout.h"
#include "cpu/backend.h"

namespace twinvox::cpu {

/// Adds a batch of filtered views to a slab. Each voxel sums them in order, whatever the thread count.
void backproject(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout, const float* filtered,
                 float* voxels);

Memory fdk_pipeline_memory(const ViewFilter& filter, const FdkCapacity& capacity);
std::unique_ptr<FdkPipeline> make_fdk_pipeline(const ViewFilter& filter, const FdkCapacity& capacity);

}  // namespace twinvox::cpu

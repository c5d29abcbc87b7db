#pragma once

#include "backend/ct_operations.h"
#include "cpu/ct/filtered_layout.h"

namespace twinvox::cpu {

/// Adds a batch of filtered views to a slab. Each voxel sums them in order, whatever the thread count.
void backproject(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                 const float* filtered, float* voxels);

}  // namespace twinvox::cpu

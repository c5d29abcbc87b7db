#pragma once

#include "backend/ct_operations.h"
#include "cpu/ct/filtered_layout.h"

namespace twinvox::cpu {

/// The scratch that filter_view needs.
int64_t filter_scratch_floats(const ViewFilter& filter);

/// Weights and filters one view. `staged` holds its column weights and then its measured rows, and is overwritten.
void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const FilteredLayout& layout, float* filtered);

}  // namespace twinvox::cpu

#pragma once

#include "backend/ct_operations.h"
#include "cuda/ct/filtered_layout.h"
#include "cuda/device.h"

namespace twinvox::cuda {

/// Queues the adding of a batch of filtered views to a slab. `device_views` is the device's copy of `views`.
void backproject(Device& device, const Slab& slab, std::span<const ViewTerms> views, const ViewTerms* device_views,
                 const FilteredLayout& layout, const float* filtered, float* voxels);

}  // namespace twinvox::cuda

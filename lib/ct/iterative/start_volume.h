#pragma once

#include "ct/geometry/geometry.h"
#include "operation/operation.h"

namespace twinvox::ct {

/// Fills a volume by filtered backprojection, as the start of an iterative method: without negative voxels, and with
/// air where the scan sees too little. Returns false, and leaves it alone, for a scan that FDK does not take.
bool start_from_fdk(const Geometry& geometry, const Source& views, const Grid& volume, bool is_truncated,
                    const Context& context, std::span<float> voxels);

}  // namespace twinvox::ct

#pragma once

#include "cuda/device.h"
#include "maths/epi_warp.h"

namespace twinvox::cuda {

/// Filters `volumes` volumes of `size` along one axis and extends them by `padding` at each end of it. Lines are
/// mirrored, unless `all_periodic` or along the phase-encoding axes of `periodic_warps`, which may be null.
void convolve_axis(Device& device, const float* in, Int3 size, int volumes, int axis, const Taps& filter,
                   const EpiWarp* periodic_warps, int padding, float* out, bool all_periodic = false);

}  // namespace twinvox::cuda

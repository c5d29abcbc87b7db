#pragma once

#include "cuda/device.h"
#include "maths/epi_warp.h"

namespace twinvox::cuda {

/// Filters `volumes` volumes of `size` along each axis, from `in` through the `targets` to the last of them, and
/// extends them by `padding` at each end. Lines are mirrored, except along `periodic_axis`, which may be -1, and along
/// the phase-encoding axes of `periodic_warps`, which may be null.
void convolve(Device& device, const float* in, Int3 size, int volumes, const std::array<Taps, 3>& filters,
              int periodic_axis, const EpiWarp* periodic_warps, int padding, const std::array<float*, 3>& targets);

}  // namespace twinvox::cuda

#pragma once

#include "core/range.h"
#include "cuda/device.h"
#include "maths/centred_grid.h"

// One thread for each voxel, and one row of blocks for each volume.

namespace twinvox::cuda {

inline constexpr int voxel_threads = 256;

inline dim3 voxel_blocks(int64_t voxels, int64_t volumes) {
  return {static_cast<unsigned>(divide_up(voxels, voxel_threads)), static_cast<unsigned>(volumes)};
}

template <typename... Parameters, typename... Arguments>
void launch_on_voxels(Device& device, const char* stage, int64_t voxels, int64_t volumes, void (*kernel)(Parameters...),
                      const Arguments&... arguments) {
  kernel<<<voxel_blocks(voxels, volumes), voxel_threads, 0, device.stream()>>>(arguments...);
  device.launched(stage);
}

__device__ inline int thread_offset() { return static_cast<int>(blockIdx.x * voxel_threads + threadIdx.x); }

/// As voxel_at(), with 32-bit divisions.
__device__ inline Int3 voxel_in(int offset, Int3 size) {
  const int row = offset / size.x;
  return {offset - row * size.x, row % size.y, row / size.y};
}

}  // namespace twinvox::cuda

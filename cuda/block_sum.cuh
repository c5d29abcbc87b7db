#pragma once

#include "cuda/voxel_threads.cuh"

namespace twinvox::cuda {

/// Writes the sum over the block's threads.
__device__ inline void sum_block(double value, double* out) {
  __shared__ double warps[voxel_threads / 32];
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(0xffffffff, value, distance);
  __syncthreads();  // The sum before has been read.
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int k = 1; k < voxel_threads / 32; ++k) value += warps[k];
  *out = value;
}

}  // namespace twinvox::cuda

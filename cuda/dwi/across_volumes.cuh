#pragma once

#include "cuda/dwi/epi_resample.cuh"

// The operations of SeriesEngine that treat each voxel by itself. They work on a run of voxels of all volumes, packed
// volume after volume.

namespace twinvox::cuda {

__global__ void fill_voxels(Batch all, int first, int64_t count, const int* groups, float* run, float* means) {
  const int offset = thread_offset(), group = static_cast<int>(blockIdx.y);
  if (offset >= count) return;
  const Int3 voxel = voxel_in(first + offset, all.grid.size);
  float sum = 0, members = 0, seen = 0, seers = 0;
  for (int n = 0; n < all.volumes; ++n) {
    if (groups[n] != group) continue;
    const float value = run[n * count + offset];
    sum += value;
    ++members;
    if (sees(all.warps[n], all.grid, voxel)) {
      seen += value;
      ++seers;
    }
  }
  const float mean = seers > 0 ? seen / seers : sum / members;
  means[group * count + offset] = mean;
  for (int n = 0; seers < members && n < all.volumes; ++n) {
    if (groups[n] == group && !sees(all.warps[n], all.grid, voxel)) run[n * count + offset] = mean;
  }
}

/// Copies the `wanted` voxels that lie in the run to their places in `samples`, which is volumes × `count`.
__global__ void pick_voxels(Range voxels, const float* run, const int64_t* wanted, int64_t count, float* samples) {
  const int k = thread_offset();
  if (k >= count || wanted[k] < voxels.begin || wanted[k] >= voxels.end) return;
  samples[blockIdx.y * count + k] = run[blockIdx.y * voxels.size() + wanted[k] - voxels.begin];
}

constexpr int mixed_rows = 16, staged_columns = voxel_threads / mixed_rows;

/// A thread keeps 16 outputs of one voxel in registers, and the block stages their weights.
__global__ void mix_voxels(int volumes, int64_t count, const float* __restrict__ weights, const float* __restrict__ run,
                           float* __restrict__ mixed) {
  __shared__ __align__(16) float staged[staged_columns][mixed_rows];
  const int offset = thread_offset(), first_row = static_cast<int>(blockIdx.y) * mixed_rows;
  const int own_row = static_cast<int>(threadIdx.x) % mixed_rows,
            own_column = static_cast<int>(threadIdx.x) / mixed_rows;
  float sums[mixed_rows] = {};
  for (int first = 0; first < volumes; first += staged_columns) {
    const bool exists = first_row + own_row < volumes && first + own_column < volumes;
    __syncthreads();
    staged[own_column][own_row] = exists ? weights[(first_row + own_row) * volumes + first + own_column] : 0;
    __syncthreads();
#pragma unroll
    for (int column = 0; column < staged_columns; ++column) {
      const float value = offset < count && first + column < volumes ? run[(first + column) * count + offset] : 0;
#pragma unroll
      for (int row = 0; row < mixed_rows; ++row) sums[row] += staged[column][row] * value;
    }
  }
#pragma unroll
  for (int row = 0; row < mixed_rows; ++row) {
    if (offset < count && first_row + row < volumes) mixed[(first_row + row) * count + offset] = sums[row];
  }
}

}  // namespace twinvox::cuda

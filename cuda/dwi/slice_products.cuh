#pragma once

#include "cuda/dwi/epi_resample.cuh"

namespace twinvox::cuda {

/// Writes the product_count(terms) sums of every slice of the batch, which `first` starts.
/// A block sums one slice. Its threads first write a row each to shared memory, and then take a product each, so that
/// the order of the additions is fixed.
template <int terms>
__global__ void __launch_bounds__(voxel_threads) sum_slice(Batch batch, ComparedVolume first, float* products) {
  constexpr int pitch = voxel_threads + 1;  // Puts the columns in different banks.
  constexpr int count = product_count(terms), each = (count + voxel_threads - 1) / voxel_threads;
  __shared__ float columns[column_count(terms) * pitch];

  const CentredGrid& grid = batch.grid;
  const int thread = static_cast<int>(threadIdx.x), slice_voxels = static_cast<int>(grid.slice_voxels());
  const int64_t start = blockIdx.y * grid.voxels();
  const ComparedVolume volume{first.observed + start, first.rendered + start, first.shifts + start,
                              first.compared + start, first.across == nullptr ? nullptr : first.across + start};
  const EpiWarp& warp = batch.warp_at(blockIdx.y, static_cast<int>(blockIdx.x));

  int left[each], right[each];
  double sums[each] = {};
  for (int k = 0; k < each; ++k) {
    const int product = min(thread + k * voxel_threads, count - 1);
    int row = 0;
    while (product_of(row + 1, 0) <= product) ++row;
    left[k] = row * pitch;
    right[k] = (product - product_of(row, 0)) * pitch;
  }

  for (int tile = 0; tile < slice_voxels; tile += voxel_threads) {
    const int offset = static_cast<int>(blockIdx.x) * slice_voxels + tile + thread;
    bool used = tile + thread < slice_voxels && volume.compared[offset] != 0;
    ComparedVoxel voxel;
    if (used) voxel = comparison_at(warp, grid, volume, voxel_in(offset, grid.size));
    used = used && voxel.is_usable();
    if (__syncthreads_or(used) == 0) continue;  // Also waits until the last tile has been read.
    if (used) {
      write_columns<terms>(warp, voxel, columns + thread, pitch);
    } else {
      for (int column = 0; column < column_count(terms); ++column) columns[column * pitch + thread] = 0;
    }
    __syncthreads();
    for (int k = 0; k < each && thread + k * voxel_threads < count; ++k) {
      float sum = 0;
#pragma unroll 8
      for (int at = 0; at < voxel_threads; ++at) sum += columns[left[k] + at] * columns[right[k] + at];
      sums[k] += sum;
    }
  }
  float* out = products + (int64_t{blockIdx.y} * grid.size.z + blockIdx.x) * count;
  for (int k = 0; k < each && thread + k * voxel_threads < count; ++k) {
    out[thread + k * voxel_threads] = static_cast<float>(sums[k]);
  }
}

}  // namespace twinvox::cuda

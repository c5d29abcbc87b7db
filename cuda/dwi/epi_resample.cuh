#pragma once

#include <limits>

#include "backend/dwi_operations.h"
#include "cuda/voxel_threads.cuh"
#include "maths/epi_column.h"

namespace twinvox::cuda {

/// Consecutive volumes, and what they share. The pointers are the device's.
struct Batch {
  CentredGrid grid;
  int volumes = 0;
  const EpiWarp* warps = nullptr;
  const std::uint8_t* mask_distance = nullptr;
  Susceptibility field;
  const EpiWarp* slice_warps = nullptr;

  TWINVOX_HOST_DEVICE const EpiWarp& warp_at(int64_t volume, int slice) const {
    return slice_warps == nullptr ? warps[volume] : slice_warps[volume * grid.size.z + slice];
  }
};

/// From the acquired volumes' spline coefficients to the reference.
__global__ void correct_voxels(Batch batch, SplineBasis basis, int reach, bool periodic, bool wrapped_is_missed,
                               const float* __restrict__ coefficients, float* __restrict__ corrected,
                               std::uint8_t* missed) {
  const CentredGrid& grid = batch.grid;
  const int offset = thread_offset();
  if (offset >= grid.voxels()) return;
  float value = 0;
  if (batch.mask_distance[offset] <= reach) {
    const EpiWarp& warp = batch.warps[blockIdx.y];
    const Int3 voxel = voxel_in(offset, grid.size);
    const Recorded recorded = recorded_at(warp, grid, voxel, batch.field.at(warp, grid, voxel));
    value = recorded.jacobian * sample_spline(coefficients + blockIdx.y * padded(grid.size).product(), grid.size, basis,
                                              folded(recorded.index, warp, grid, periodic));
    if (is_missed(recorded.index, warp, grid, wrapped_is_missed)) missed[offset] = 1;
  }
  corrected[blockIdx.y * grid.voxels() + offset] = value;
}

/// The same, where slices have warps of their own. `scratch` holds `column_scratch` times the batch.
__global__ void correct_each_column(Batch batch, SplineBasis basis, int reach, bool periodic, bool wrapped_is_missed,
                                    bool is_guided, const float* __restrict__ coefficients, float* scratch,
                                    float* corrected, std::uint8_t* missed) {
  const CentredGrid& grid = batch.grid;
  if (thread_offset() >= grid.slice_voxels()) return;
  const int64_t n = blockIdx.y;
  const Int3 foot = voxel_in(thread_offset(), grid.size);
  const SlicedVolume volume{grid, batch.warps + n, &batch.warp_at(n, 0), batch.mask_distance, basis, reach, is_guided};
  const auto sample = [&](int slice, float z) {
    const EpiWarp& warp = volume.slices[slice];
    const Recorded recorded =
        recorded_in_column(warp, grid, foot, z, field_in_column(batch.field, warp, grid, foot, z));
    return recorded.jacobian * sample_in_slice(coefficients + n * padded(grid.size).product(), grid.size, basis,
                                               folded(recorded.index, warp, grid, periodic), slice);
  };
  correct_column(volume, foot, scratch + n * column_scratch * grid.voxels() + thread_offset(), grid.slice_voxels(),
                 corrected + n * grid.voxels(), sample);
  for (Int3 voxel = foot; voxel.z < grid.size.z; ++voxel.z) {
    const int64_t offset = offset_of(voxel, grid.size);
    if (batch.mask_distance[offset] > reach) continue;
    const Recorded recorded = recorded_at(*volume.mean, grid, voxel, batch.field.at(*volume.mean, grid, voxel));
    if (is_missed(recorded.index, *volume.mean, grid, wrapped_is_missed)) missed[offset] = 1;
  }
}

__global__ void invert_each_line(Batch batch, float* shifts) {
  const Int3 face = batch.grid.size.with(batch.warps[blockIdx.y].axis, 1);
  if (thread_offset() >= face.product()) return;
  const Int3 first = voxel_in(thread_offset(), face);
  invert_line(batch.warp_at(blockIdx.y, first.z), batch.grid, batch.field, first,
              shifts + blockIdx.y * batch.grid.voxels());
}

/// From the reference to where the volumes were acquired.
__global__ void render_voxels(Batch batch, SplineBasis basis, const float* __restrict__ coefficients,
                              const float* __restrict__ shifts, float* __restrict__ rendered,
                              std::uint8_t* __restrict__ compared) {
  const CentredGrid& grid = batch.grid;
  const int offset = thread_offset();
  if (offset >= grid.voxels()) return;
  const int64_t start = blockIdx.y * grid.voxels();
  const Int3 voxel = voxel_in(offset, grid.size);
  const EpiWarp& warp = batch.warp_at(blockIdx.y, voxel.z);
  const Float3 index = grid.index(warp.to_reference(source_of(warp, grid, voxel, shifts[start + offset])));
  const float density = density_at(warp, grid, shifts + start, voxel);
  const int steps = batch.mask_distance[offset_of(grid.nearest(index), grid.size)];
  const float* own = coefficients + blockIdx.y * padded(grid.size).product();
  rendered[start + offset] = steps <= rendered_reach
                                 ? density * sample_spline(own, grid.size, basis, grid.confined(index))
                                 : std::numeric_limits<float>::quiet_NaN();
  compared[start + offset] = steps <= compared_reach && is_comparable(grid, index, density);
}

/// The gradient across slices of what render_voxels() drew, at the voxels that it marked as compared.
__global__ void render_voxels_across(Batch batch, SplineBasis basis, const float* __restrict__ coefficients,
                                     const float* __restrict__ shifts, const std::uint8_t* __restrict__ compared,
                                     float* __restrict__ across) {
  const CentredGrid& grid = batch.grid;
  const int offset = thread_offset();
  const int64_t start = blockIdx.y * grid.voxels();
  if (offset >= grid.voxels() || compared[start + offset] == 0) return;
  const Int3 voxel = voxel_in(offset, grid.size);
  const EpiWarp& warp = batch.warp_at(blockIdx.y, voxel.z);
  const Float3 index = grid.index(warp.to_reference(source_of(warp, grid, voxel, shifts[start + offset])));
  const Float3 step = half_slice_step(warp, grid, shifts + start, voxel);
  const float* own = coefficients + blockIdx.y * padded(grid.size).product();
  across[start + offset] = density_at(warp, grid, shifts + start, voxel) / grid.spacing.z *
                           (sample_spline(own, grid.size, basis, grid.confined(index + step)) -
                            sample_spline(own, grid.size, basis, grid.confined(index - step)));
}

}  // namespace twinvox::cuda

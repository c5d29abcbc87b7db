#include <algorithm>
#include <limits>

#include "cuda/dwi/epi_resample.h"
#include "cuda/voxel_threads.cuh"
#include "maths/epi_column.h"

namespace twinvox::cuda {
namespace {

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

}  // namespace

void correct_volumes(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* corrected, std::uint8_t* missed) {
  correct_voxels<<<voxel_blocks(batch.grid.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, correction.interpolator.basis, correction.reach, correction.periodic, correction.wrapped_is_missed,
      coefficients, corrected, missed);
  device.launched("correcting volumes");
}

void correct_columns(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* scratch, float* corrected, std::uint8_t* missed) {
  correct_each_column<<<voxel_blocks(batch.grid.slice_voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, correction.interpolator.basis, correction.reach, correction.periodic, correction.wrapped_is_missed,
      correction.is_guided, coefficients, scratch, corrected, missed);
  device.launched("correcting slices");
}

void invert_lines(Device& device, const Batch& batch, float* shifts) {
  const Int3 size = batch.grid.size;
  const int64_t most_lines = size.product() / std::min({size.x, size.y, size.z});
  invert_each_line<<<voxel_blocks(most_lines, batch.volumes), voxel_threads, 0, device.stream()>>>(batch, shifts);
  device.launched("inverting displacements");
}

void render_volumes(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                    const float* shifts, float* rendered, std::uint8_t* compared) {
  render_voxels<<<voxel_blocks(batch.grid.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, basis, coefficients, shifts, rendered, compared);
  device.launched("distorting predictions");
}

void render_across(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                   const float* shifts, const std::uint8_t* compared, float* across) {
  render_voxels_across<<<voxel_blocks(batch.grid.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, basis, coefficients, shifts, compared, across);
  device.launched("differentiating predictions");
}

}  // namespace twinvox::cuda

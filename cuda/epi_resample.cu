#include <algorithm>
#include <limits>

#include "cuda/epi_resample.h"
#include "cuda/voxel_threads.cuh"
#include "maths/epi_column.h"

namespace twinvox::cuda {
namespace {

__global__ void correct_voxels(Batch batch, SplineBasis basis, int reach, bool periodic, bool wrapped_is_missed,
                               const float* __restrict__ coefficients, float* __restrict__ corrected,
                               std::uint8_t* missed) {
  const Lattice& lattice = batch.lattice;
  const int offset = thread_offset();
  if (offset >= lattice.voxels()) return;
  float value = 0;
  if (batch.mask_distance[offset] <= reach) {
    const EpiWarp& warp = batch.warps[blockIdx.y];
    const Voxel voxel = voxel_in(offset, lattice.size);
    const Recorded recorded = recorded_at(warp, lattice, voxel, batch.field.at(warp, lattice, voxel));
    value = recorded.jacobian * sample_spline(coefficients + blockIdx.y * padded(lattice.size).product(), lattice.size,
                                              basis, folded(recorded.index, warp, lattice, periodic));
    if (is_missed(recorded.index, warp, lattice, wrapped_is_missed)) missed[offset] = 1;
  }
  corrected[blockIdx.y * lattice.voxels() + offset] = value;
}

__global__ void correct_each_column(Batch batch, SplineBasis basis, int reach, bool periodic, bool wrapped_is_missed,
                                    bool is_guided, const float* __restrict__ coefficients, float* scratch,
                                    float* corrected, std::uint8_t* missed) {
  const Lattice& lattice = batch.lattice;
  if (thread_offset() >= lattice.slice_voxels()) return;
  const int64_t n = blockIdx.y;
  const Voxel foot = voxel_in(thread_offset(), lattice.size);
  const SlicedVolume volume{lattice, batch.warps + n, &batch.warp_at(n, 0), batch.mask_distance, basis,
                            reach,   is_guided};
  const auto sample = [&](int slice, float z) {
    const EpiWarp& warp = volume.slices[slice];
    const Recorded recorded =
        recorded_in_column(warp, lattice, foot, z, field_in_column(batch.field, warp, lattice, foot, z));
    return recorded.jacobian * sample_in_slice(coefficients + n * padded(lattice.size).product(), lattice.size, basis,
                                               folded(recorded.index, warp, lattice, periodic), slice);
  };
  correct_column(volume, foot, scratch + n * column_scratch * lattice.voxels() + thread_offset(),
                 lattice.slice_voxels(), corrected + n * lattice.voxels(), sample);
  for (Voxel voxel = foot; voxel.z < lattice.size.z; ++voxel.z) {
    const int64_t offset = offset_of(voxel, lattice.size);
    if (batch.mask_distance[offset] > reach) continue;
    const Recorded recorded = recorded_at(*volume.mean, lattice, voxel, batch.field.at(*volume.mean, lattice, voxel));
    if (is_missed(recorded.index, *volume.mean, lattice, wrapped_is_missed)) missed[offset] = 1;
  }
}

__global__ void invert_each_line(Batch batch, float* shifts) {
  const Voxel face = batch.lattice.size.with(batch.warps[blockIdx.y].axis, 1);
  if (thread_offset() >= face.product()) return;
  const Voxel first = voxel_in(thread_offset(), face);
  invert_line(batch.warp_at(blockIdx.y, first.z), batch.lattice, batch.field, first,
              shifts + blockIdx.y * batch.lattice.voxels());
}

__global__ void render_voxels(Batch batch, SplineBasis basis, const float* __restrict__ coefficients,
                              const float* __restrict__ shifts, float* __restrict__ rendered,
                              std::uint8_t* __restrict__ compared) {
  const Lattice& lattice = batch.lattice;
  const int offset = thread_offset();
  if (offset >= lattice.voxels()) return;
  const int64_t start = blockIdx.y * lattice.voxels();
  const Voxel voxel = voxel_in(offset, lattice.size);
  const EpiWarp& warp = batch.warp_at(blockIdx.y, voxel.z);
  const Float3 index = lattice.index(warp.to_reference(source_of(warp, lattice, voxel, shifts[start + offset])));
  const float density = density_at(warp, lattice, shifts + start, voxel);
  const int steps = batch.mask_distance[offset_of(lattice.nearest(index), lattice.size)];
  const float* own = coefficients + blockIdx.y * padded(lattice.size).product();
  rendered[start + offset] = steps <= rendered_reach
                                 ? density * sample_spline(own, lattice.size, basis, lattice.confined(index))
                                 : std::numeric_limits<float>::quiet_NaN();
  compared[start + offset] = steps <= compared_reach && is_comparable(lattice, index, density);
}

__global__ void render_voxels_across(Batch batch, SplineBasis basis, const float* __restrict__ coefficients,
                                     const float* __restrict__ shifts, const std::uint8_t* __restrict__ compared,
                                     float* __restrict__ across) {
  const Lattice& lattice = batch.lattice;
  const int offset = thread_offset();
  const int64_t start = blockIdx.y * lattice.voxels();
  if (offset >= lattice.voxels() || compared[start + offset] == 0) return;
  const Voxel voxel = voxel_in(offset, lattice.size);
  const EpiWarp& warp = batch.warp_at(blockIdx.y, voxel.z);
  const Float3 index = lattice.index(warp.to_reference(source_of(warp, lattice, voxel, shifts[start + offset])));
  const Float3 step = half_slice_step(warp, lattice, shifts + start, voxel);
  const float* own = coefficients + blockIdx.y * padded(lattice.size).product();
  across[start + offset] = density_at(warp, lattice, shifts + start, voxel) / lattice.spacing.z *
                           (sample_spline(own, lattice.size, basis, lattice.confined(index + step)) -
                            sample_spline(own, lattice.size, basis, lattice.confined(index - step)));
}

}  // namespace

void correct_volumes(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* corrected, std::uint8_t* missed) {
  correct_voxels<<<voxel_blocks(batch.lattice.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, correction.interpolator.basis, correction.reach, correction.periodic, correction.wrapped_is_missed,
      coefficients, corrected, missed);
  device.launched("correcting volumes");
}

void correct_columns(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* scratch, float* corrected, std::uint8_t* missed) {
  correct_each_column<<<voxel_blocks(batch.lattice.slice_voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, correction.interpolator.basis, correction.reach, correction.periodic, correction.wrapped_is_missed,
      correction.is_guided, coefficients, scratch, corrected, missed);
  device.launched("correcting slices");
}

void invert_lines(Device& device, const Batch& batch, float* shifts) {
  const Voxel size = batch.lattice.size;
  const int64_t most_lines = size.product() / std::min({size.x, size.y, size.z});
  invert_each_line<<<voxel_blocks(most_lines, batch.volumes), voxel_threads, 0, device.stream()>>>(batch, shifts);
  device.launched("inverting displacements");
}

void render_volumes(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                    const float* shifts, float* rendered, std::uint8_t* compared) {
  render_voxels<<<voxel_blocks(batch.lattice.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, basis, coefficients, shifts, rendered, compared);
  device.launched("distorting predictions");
}

void render_across(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                   const float* shifts, const std::uint8_t* compared, float* across) {
  render_voxels_across<<<voxel_blocks(batch.lattice.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, basis, coefficients, shifts, compared, across);
  device.launched("differentiating predictions");
}

}  // namespace twinvox::cuda

#include <algorithm>
#include <limits>

#include "cuda/epi_resample.h"
#include "cuda/voxel_threads.cuh"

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
    const Sloped field = batch.field == nullptr ? Sloped{} : susceptibility_at(batch.field, offset, lattice, warp);
    const Recorded recorded = recorded_at(warp, lattice, voxel_in(offset, lattice.size), field);
    value = recorded.jacobian * sample_spline(coefficients + blockIdx.y * padded(lattice.size).product(), lattice.size,
                                              basis, folded(recorded.index, warp, lattice, periodic));
    if (is_missed(recorded.index, warp, lattice, wrapped_is_missed)) missed[offset] = 1;
  }
  corrected[blockIdx.y * lattice.voxels() + offset] = value;
}

__global__ void invert_each_line(Batch batch, float* shifts) {
  const EpiWarp& warp = batch.warps[blockIdx.y];
  const Voxel face = batch.lattice.size.with(warp.axis, 1);
  if (thread_offset() >= face.product()) return;
  invert_line(warp, batch.lattice, batch.field, voxel_in(thread_offset(), face),
              shifts + blockIdx.y * batch.lattice.voxels());
}

__global__ void render_voxels(Batch batch, SplineBasis basis, const float* __restrict__ coefficients,
                              const float* __restrict__ shifts, float* __restrict__ rendered,
                              std::uint8_t* __restrict__ compared) {
  const Lattice& lattice = batch.lattice;
  const int offset = thread_offset();
  if (offset >= lattice.voxels()) return;
  const EpiWarp& warp = batch.warps[blockIdx.y];
  const int64_t start = blockIdx.y * lattice.voxels();
  const Voxel voxel = voxel_in(offset, lattice.size);
  const Float3 index = lattice.index(warp.to_reference(source_of(warp, lattice, voxel, shifts[start + offset])));
  const float density = density_at(warp, lattice, shifts + start, voxel);
  const int steps = batch.mask_distance[offset_of(lattice.nearest(index), lattice.size)];
  const float* own = coefficients + blockIdx.y * padded(lattice.size).product();
  rendered[start + offset] = steps <= rendered_reach
                                 ? density * sample_spline(own, lattice.size, basis, lattice.confined(index))
                                 : std::numeric_limits<float>::quiet_NaN();
  compared[start + offset] = steps <= compared_reach && is_comparable(lattice, index, density);
}

}  // namespace

void correct_volumes(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* corrected, std::uint8_t* missed) {
  correct_voxels<<<voxel_blocks(batch.lattice.voxels(), batch.volumes), voxel_threads, 0, device.stream()>>>(
      batch, correction.interpolator.basis, correction.reach, correction.periodic, correction.wrapped_is_missed,
      coefficients, corrected, missed);
  device.launched("correcting volumes");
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

}  // namespace twinvox::cuda

#include "cuda/convolve.h"
#include "cuda/voxel_threads.cuh"

namespace twinvox::cuda {
namespace {

__global__ void convolve_lines(const float* __restrict__ in, Int3 size, Int3 grown, int axis, Taps filter,
                               const EpiWarp* periodic_warps, bool all_periodic, int padding, float* __restrict__ out) {
  const int offset = thread_offset();
  if (offset >= grown.product()) return;
  const Int3 voxel = voxel_in(offset, grown);
  const bool periodic = all_periodic || (periodic_warps != nullptr && periodic_warps[blockIdx.y].axis == axis);
  const float* line = in + blockIdx.y * size.product() + offset_of(voxel.with(axis, 0), size);
  const int64_t stride = stride_of(axis, size);
  const int count = size[axis], centre = voxel[axis] - padding;
  const auto sample = [&](int k) { return line[extended_index(centre + k, count, periodic) * stride]; };
  float sum = filter.taps[0] * sample(0);
  for (int k = 1; k <= filter.radius; ++k) sum += filter.taps[k] * (sample(-k) + sample(k));
  out[blockIdx.y * grown.product() + offset] = sum;
}

}  // namespace

void convolve(Device& device, const float* in, Int3 size, int volumes, const std::array<Taps, 3>& filters,
              int periodic_axis, const EpiWarp* periodic_warps, int padding, const std::array<float*, 3>& targets) {
  for (int axis = 0; axis < 3; ++axis) {
    const Int3 grown = size.with(axis, size[axis] + 2 * padding);
    launch_on_voxels(device, "filtering volumes", grown.product(), volumes, convolve_lines, in, size, grown, axis,
                     filters[axis], periodic_warps, axis == periodic_axis, padding, targets[axis]);
    in = targets[axis];
    size = grown;
  }
}

}  // namespace twinvox::cuda

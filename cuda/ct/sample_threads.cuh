#pragma once

#include "core/grid.h"
#include "core/range.h"
#include "cuda/device.h"

// One thread for each sample of a stack of any size.

namespace twinvox::cuda {

inline constexpr int samples_per_block = 256;
/// What finding a ray in double precision costs, or taking it through ten ellipsoids, in updates of a voxel.
inline constexpr int64_t ray_setup_updates = 64;

template <typename Visit>
__global__ void visit_samples(int64_t first, int64_t end, int64_t columns, int64_t rows, Visit visit) {
  const int64_t offset = first + int64_t{blockIdx.x} * samples_per_block + threadIdx.x;
  if (offset < end) visit(offset % columns, offset / columns % rows, offset / columns / rows, offset);
}

/// Calls `visit(column, row, plane, offset)` for every sample of a stack.
template <typename Visit>
void for_each_sample(Device& device, const Size3& size, const char* stage, const Visit& visit,
                     int64_t updates_per_sample = ray_setup_updates) {
  const int64_t per_launch = samples_per_block * device.blocks_per_launch(samples_per_block * updates_per_sample);
  for (const Range part : split({0, size[0] * size[1] * size[2]}, per_launch)) {
    const auto blocks = static_cast<unsigned>(divide_up(part.size(), samples_per_block));
    visit_samples<<<blocks, samples_per_block, 0, device.stream()>>>(part.begin, part.end, size[0], size[1], visit);
    device.launched(stage);
  }
}

}  // namespace twinvox::cuda

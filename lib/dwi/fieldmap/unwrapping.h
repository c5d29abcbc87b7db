#pragma once

#include <span>

#include "maths/centred_grid.h"

// Along the maximum spanning tree of the voxels' edges, by their quality (after Dymerska and others, Magn. Reson. Med.
// 2021, 85:2294). Each voxel waits for the one before, so it runs on the host.

namespace twinvox {

/// Adds whole turns to a phase in radians, within the mask. Each part of the mask ends with its median within half a
/// turn of zero.
void unwrap(std::span<float> phase, std::span<const float> magnitude, std::span<const std::uint8_t> mask, Int3 size);

}  // namespace twinvox

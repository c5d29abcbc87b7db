#pragma once

#include <functional>

#include "backend/backend.h"
#include "core/monitor.h"
#include "maths/centred_grid.h"

// The method is in maths/patch_shrinkage.h.

namespace twinvox {

/// The time for a patch grows as the cube of their number.
inline constexpr int64_t most_denoised_volumes = 1000;

/// Throws an InputError for a series that is too small or too long.
void check_denoising(const std::string& name, const CentredGrid& grid, int64_t volumes);

/// The mask, or else all voxels, without those that are zero in every volume: they were masked before.
std::vector<std::uint8_t> voxels_with_signal(std::span<const float> samples, const CentredGrid& grid,
                                             std::span<const std::uint8_t> mask);

/// Changes the samples within the mask, where `noise`, a standard deviation for each voxel, is above zero nearby.
/// `progress` gets each further share that is done.
void denoise(std::span<float> samples, const CentredGrid& grid, std::span<const float> noise,
             std::span<const std::uint8_t> mask, Backend& backend, const Limits& limits, Monitor& monitor,
             const std::function<void(double)>& progress);

}  // namespace twinvox

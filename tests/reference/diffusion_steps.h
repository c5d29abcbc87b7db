#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

// The steps around the correction, as their papers state them, in double precision.

namespace twinvox::reference {

using Sizes = std::array<int, 3>;

/// With every eigenvector of every patch. `noise` and `mask` are volumes.
std::vector<double> denoised(std::span<const float> series, Sizes size, std::span<const float> noise,
                             std::span<const std::uint8_t> mask);

/// Of one slice, with each of the 41 shifts by its Fourier series. `partial_axis` may be -1.
std::vector<double> unrung(std::span<const double> slice, int width, int height, int partial_axis);

/// The six elements for one voxel. Each row of the table is b, x, y and z.
std::array<double, 6> fitted_tensor(std::span<const std::array<double, 4>> table, std::span<const double> signals);

}  // namespace twinvox::reference

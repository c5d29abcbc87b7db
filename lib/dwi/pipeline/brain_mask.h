#pragma once

#include <span>
#include <vector>

#include "maths/centred_grid.h"

// The method is the project's own: Otsu's threshold and morphology, repeated once the coils' shading is divided out.

namespace twinvox {

/// The brain with the fluid around it, from a b=0 image and the mean of weighted ones, in which the scalp and the eyes
/// are dark. Distances follow the size of the head, so any species will do. Empty if the images have no contrast.
std::vector<std::uint8_t> brain_mask(const CentredGrid& grid, std::span<const float> unweighted,
                                     std::span<const float> weighted);

/// What stands out from the background.
std::vector<std::uint8_t> bright_voxels(const CentredGrid& grid, std::span<const float> image);

/// Of the parts whose voxels share faces. The mask holds only zeros and ones.
std::vector<std::uint8_t> largest_part(const std::vector<std::uint8_t>& mask, Int3 size);

/// With every voxel that lies within `mm` of it.
std::vector<std::uint8_t> dilated(std::span<const std::uint8_t> mask, const CentredGrid& grid, double mm);

}  // namespace twinvox

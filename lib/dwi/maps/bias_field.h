#pragma once

#include <span>
#include <string>
#include <vector>

#include "maths/centred_grid.h"

// N4 (Tustison and others, IEEE Trans. Med. Imaging 2010, 29:1310): the smooth field whose removal sharpens the
// histogram most. It works on some thousand voxels, and so on the host.

namespace twinvox {

struct BiasSettings {
  /// The spline has one span over the mask at first, and each further level halves the spans. On measured b=0
  /// images two levels leave most of the shading, and a fourth starts to follow the anatomy.
  int64_t levels = 3;
};

/// A gain for each voxel, whose geometric mean within the mask is 1. Throws an InputError, which calls the image
/// `name`, if too few voxels of the mask are above zero.
std::vector<float> bias_field_of(std::span<const float> image, const CentredGrid& grid,
                                 std::span<const std::uint8_t> mask, const BiasSettings& settings,
                                 const std::string& name);

/// Its range within the mask, as a line for the user.
std::string bias_summary(std::span<const float> field, std::span<const std::uint8_t> mask);

/// Divides whole volumes by it.
void remove_bias(std::span<float> samples, std::span<const float> field);

}  // namespace twinvox

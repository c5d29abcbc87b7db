#pragma once

#include <vector>

namespace twinvox::registration {

/// In mm along the normal.
struct SliceExtent {
  double height, low, high;
};

/// How far the slices of each structure reach, in ascending order, from the heights of its contours. A slice reaches
/// halfway to the next, unless slices without contours lie between them. `usual_mm` is the thickness if nothing tells.
std::vector<std::vector<SliceExtent>> slice_extents(std::vector<std::vector<double>> heights, double usual_mm);

}  // namespace twinvox::registration

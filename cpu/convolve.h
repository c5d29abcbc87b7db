#pragma once

#include <array>
#include <vector>

#include "maths/spline.h"

namespace twinvox::cpu {

/// Filters a volume along each axis and extends it by `padding` at each end. Lines are mirrored, except along
/// `periodic_axis`, which may be -1. `in` may be `out` if there is no padding.
void convolve(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis, int padding,
              std::vector<float>& scratch, float* out);

}  // namespace twinvox::cpu

#pragma once

#include <functional>

#include "registration/resample/samples.h"

namespace twinvox::registration {

/// Adds `weight` times the row at y and z to `sums`.
using AddRow = std::function<void(int y, int z, float weight, float* sums)>;

/// Blurs a volume by Gaussians of `sigma` of its voxels, and samples it with `to` voxels over the same extent. An axis
/// whose sigma is 0 must keep its size. The result is padded for a spline by repeating its faces.
Samples shrink(Int3 from, Int3 to, const Vec3& sigma, const AddRow& add_row);

}  // namespace twinvox::registration

#pragma once

#include <string>

#include "backend/gridding.h"
#include "core/interval.h"

namespace twinvox::ct {

/// Designs the Fourier method for a parallel beam. The maps lead from slices of `size_x` by `size_z` voxels to the
/// pixels; the voxels reach the columns in `shadow`, counted from the first that `filter` yields. Throws an InputError
/// for a geometry that the method does not model.
Gridding design_gridding(std::span<const PixelMap> maps, int size_x, int size_z, const Interval& shadow,
                         const ViewFilter& filter);

/// Throws an InputError that gives this reason, and the remedy.
[[noreturn]] void refuse_fourier(const std::string& cause);

}  // namespace twinvox::ct

#pragma once

#include <optional>
#include <string>

#include "ct/geometry/geometry.h"
#include "ct/iterative/solver_problem.h"

// The weights of the penalties have units, so one that suits a phantom can wipe out a measured scan. Each function
// judges a weight by what it takes from a ball four voxels wide, and returns a warning if that is too much.

namespace twinvox::ct {

/// `attenuation` is the object's mean.
std::optional<std::string> warning_of_penalties(const Penalties& penalties, const Geometry& geometry,
                                                const Grid& detector, const Grid& volume, double attenuation);

/// For the denoising between SART's iterations.
std::optional<std::string> warning_of_denoising(double weight, double attenuation);

}  // namespace twinvox::ct

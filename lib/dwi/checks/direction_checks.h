#pragma once

#include "dwi/eddy/problem.h"

namespace twinvox {

/// Warnings for gradient directions that the corrected images contradict: a run whose signal does not follow its table,
/// and a run whose axes are negated or swapped against the first run's. `samples` are volumes × some voxels of the
/// brain. Axes that are wrong in every run alike do not show here.
std::vector<std::string> direction_warnings(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                                            std::span<const float> samples);

}  // namespace twinvox

#pragma once

#include "dwi/eddy/level.h"
#include "dwi/eddy/problem.h"

namespace twinvox {

/// Where one shell of weighted volumes lies. Each is a step from the unweighted mean, or from the lowest shell's.
struct ShellOffset {
  double b = 0;
  RigidParameters direct{}, from_lowest{}, deduced{};
  double direct_shift = 0, shift_from_lowest = 0, deduced_shift = 0;  ///< Along the phase-encoding axis alone.
  RigidParameters applied{};
};

/// Registers the shells' mean images, weighs that against the order in time, which has placed them so far with
/// `temporal_variances`, and moves the volumes as the settings allow. Empty unless both kinds are registered.
std::vector<ShellOffset> align_shells(const EddyProblem& problem, const Level& level, std::span<const float> means,
                                      std::span<const RigidParameters> temporal_variances,
                                      std::vector<VolumeParameters>& parameters);

}  // namespace twinvox

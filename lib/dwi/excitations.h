#pragma once

#include "dwi/study.h"

// Movement within a volume. Each excitation strays from its volume's mean pose by a step in the scanner's axes, which a
// change of the reference leaves as it is. Lists of them are volumes × excitations, in the order of time.

namespace twinvox {

inline Pose excitation_pose(const Placement& mean, const Six& stray) { return pose_from_step(stray) * mean.pose; }

/// Splits the poses of all excitations into each volume's mean, which goes to `placements`, and the strays from it.
std::vector<Six> strays_from_mean(std::span<const Pose> poses, std::span<Placement> placements);

/// Each volume's placement at the time of each of its slices: volumes × slices.
std::vector<Placement> slice_placements(std::span<const Placement> placements, std::span<const Six> strays,
                                        const SliceGroups& excitations);

}  // namespace twinvox

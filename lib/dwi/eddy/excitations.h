#pragma once

#include "dwi/eddy/problem.h"

namespace twinvox {

// Movement within a volume. Each excitation is offset from its volume's mean pose in the scanner's axes, which a
// change of the reference leaves as it is. Lists of them are volumes × excitations, in the order of time.

inline Pose excitation_pose(const VolumeParameters& mean, const RigidParameters& offset) {
  return pose_from_step(offset) * mean.pose;
}

/// Splits the poses of all excitations into each volume's mean, which goes to `parameters`, and the offsets from it.
std::vector<RigidParameters> offsets_from_mean(std::span<const Pose> poses, std::span<VolumeParameters> parameters);

/// Each volume's parameters at the time of each of its slices: volumes × slices.
std::vector<VolumeParameters> slice_parameters(std::span<const VolumeParameters> parameters,
                                               std::span<const RigidParameters> excitation_offsets,
                                               const SliceGroups& excitations);

}  // namespace twinvox

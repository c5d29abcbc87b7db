#include "dwi/eddy/excitations.h"

namespace twinvox {

std::vector<RigidParameters> offsets_from_mean(std::span<const Pose> poses, std::span<VolumeParameters> parameters) {
  constexpr int refinements = 8;
  const size_t count = poses.size() / parameters.size();
  std::vector<RigidParameters> excitation_offsets(poses.size());
  for (size_t n = 0; n < parameters.size(); ++n) {
    Pose& mean = parameters[n].pose = poses[n * count];
    RigidParameters centre{};
    for (int round = 0; round < refinements; ++round) {
      mean = pose_from_step(centre) * mean;
      centre = {};
      for (size_t at = n * count; at < (n + 1) * count; ++at) {
        excitation_offsets[at] = to_step(poses[at] * rigid_inverse(mean));
        for (int k = 0; k < 6; ++k) centre[k] += excitation_offsets[at][k] / count;
      }
    }
  }
  return excitation_offsets;
}

std::vector<VolumeParameters> slice_parameters(std::span<const VolumeParameters> parameters,
                                               std::span<const RigidParameters> excitation_offsets,
                                               const SliceGroups& excitations) {
  size_t slices = 0;
  for (const std::vector<int64_t>& group : excitations) slices += group.size();
  std::vector<VolumeParameters> all(parameters.size() * slices);
  for (size_t at = 0; at < excitation_offsets.size(); ++at) {
    const size_t n = at / excitations.size();
    const VolumeParameters moved{excitation_pose(parameters[n], excitation_offsets[at]), parameters[n].eddy_hz};
    for (const int64_t slice : excitations[at % excitations.size()]) all[n * slices + slice] = moved;
  }
  return all;
}

}  // namespace twinvox

#include "dwi/excitations.h"

namespace twinvox {

std::vector<Six> strays_from_mean(std::span<const Pose> poses, std::span<Placement> placements) {
  constexpr int refinements = 8;
  const size_t count = poses.size() / placements.size();
  std::vector<Six> strays(poses.size());
  for (size_t n = 0; n < placements.size(); ++n) {
    Pose& mean = placements[n].pose = poses[n * count];
    Six centre{};
    for (int round = 0; round < refinements; ++round) {
      mean = pose_from_step(centre) * mean;
      centre = {};
      for (size_t at = n * count; at < (n + 1) * count; ++at) {
        strays[at] = to_step(poses[at] * inverse(mean));
        for (int k = 0; k < 6; ++k) centre[k] += strays[at][k] / count;
      }
    }
  }
  return strays;
}

std::vector<Placement> slice_placements(std::span<const Placement> placements, std::span<const Six> strays,
                                        const SliceGroups& excitations) {
  size_t slices = 0;
  for (const std::vector<int64_t>& group : excitations) slices += group.size();
  std::vector<Placement> all(placements.size() * slices);
  for (size_t at = 0; at < strays.size(); ++at) {
    const size_t n = at / excitations.size();
    const Placement moved{excitation_pose(placements[n], strays[at]), placements[n].eddy_hz};
    for (const int64_t slice : excitations[at % excitations.size()]) all[n * slices + slice] = moved;
  }
  return all;
}

}  // namespace twinvox

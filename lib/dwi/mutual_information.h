#pragma once

#include <optional>

#include "dwi/level.h"
#include "dwi/pose.h"

namespace twinvox {

struct Match {
  Six step{};      ///< From a point of the fixed volume to the same point of the moving one.
  Six variance{};  ///< From how much the parts of the head disagree.
};

/// A volume in bins of the histogram. It is smoothed a little, so that interpolation favours no position, and taken
/// relative to its surroundings in the mask, so that the coil's sensitivity does not blur the histogram.
std::vector<float> in_bins(const Level& level, std::span<const float> volume);

/// Registers two nearly aligned volumes of any contrasts, rigidly or only along one axis. Both come from in_bins(),
/// and `moving` then from with_gradient().
Match match_by_mutual_information(const Level& level, std::span<const float> fixed, std::span<const float> moving,
                                  std::optional<int> only_axis);

}  // namespace twinvox

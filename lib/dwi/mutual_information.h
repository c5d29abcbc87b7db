#pragma once

#include <optional>

#include "dwi/level.h"
#include "dwi/pose.h"

namespace twinvox {

struct Match {
  Six step{};      ///< From a point of the fixed volume to the same point of the moving one.
  Six variance{};  ///< From how much the parts of the head disagree.
};

/// Registers two nearly aligned volumes of `level`, of any contrasts, rigidly or only along one axis.
Match match_by_mutual_information(const Level& level, std::span<const float> fixed, std::span<const float> moving,
                                  std::optional<int> only_axis);

}  // namespace twinvox

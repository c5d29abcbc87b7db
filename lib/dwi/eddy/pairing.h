#pragma once

#include <optional>

#include "dwi/eddy/problem.h"

namespace twinvox {

/// Two volumes of the same weighting and opposite phase encoding, the earlier first.
using VolumePair = std::array<int64_t, 2>;

/// Gradients further apart than this, up to their sign, weigh differently.
inline constexpr double most_degrees_in_pair = 5;

struct VolumePairing {
  std::vector<VolumePair> pairs;  ///< In the order of their first volumes.
  std::optional<int64_t> left_over;
};

/// Gives each volume the earliest of its best matches. The gradients of unweighted volumes do not count.
VolumePairing pair_volumes(const EddyProblem& problem);

/// The direction in the head that stands for both.
Vec3 gradient_of_pair(const EddyProblem& problem, std::span<const VolumeParameters> parameters, const VolumePair& pair);

}  // namespace twinvox

#pragma once

#include "dwi/eddy/level.h"

// Registration of nearly aligned volumes of any contrasts. Within a small block one volume is about a linear function
// of the other, rising or falling, so the pose is that of the highest squared correlations. Unlike a joint histogram of
// the whole brain, this is swayed neither by the coil's shading nor by where in the head the fluid lies.
// The measure is a local correlation coefficient; the blocks and the fit are the project's own.

namespace twinvox {

/// A rotation of one radian moves a ball's points by about its radius over this.
inline constexpr double radius_per_lever = 1.5;

struct Match {
  RigidParameters step{};      ///< From a point of the fixed volume to the same point of the moving one.
  RigidParameters variance{};  ///< By the jackknife over parts of the head.
  double shift = 0;            ///< The best along one axis alone.
};

/// A volume as the blocks compare it: the padded spline coefficients of its logarithm, smoothed a little so that
/// interpolation favours no position.
std::vector<float> for_matching(const Level& level, std::span<const float> volume);

/// Each misleads in its own way. Fluid lies on top of the brain but not under it, and only unweighted images show it,
/// which shifts the outline. The interior has little contrast at the b-value where fluid and tissue are equally bright.
enum class Region { interior, whole };

struct MatchedBlock {
  std::vector<Float3> positions;
  int part = 0;  ///< Of the head.
};
std::vector<MatchedBlock> blocks_of(const Level& level, Region region);

/// Both volumes come from for_matching(). It takes one thread, since callers have several matches to make.
Match match_blocks(const Level& level, std::span<const MatchedBlock> blocks, std::span<const float> fixed,
                   std::span<const float> moving, int axis);

}  // namespace twinvox

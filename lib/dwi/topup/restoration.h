#pragma once

#include <span>
#include <vector>

#include "maths/centred_grid.h"

// Least-squares restoration (Andersson, Skare and Ashburner, NeuroImage 2003, 20:870). What one polarity of phase
// encoding compresses, the other stretches, so together they resolve what neither does alone.

namespace twinvox {

inline constexpr double usual_restoration_lambda = 0.01;

/// What one phase encoding recorded, with movement undone and distortion left in.
struct DistortedVolumes {
  std::span<const float> samples;       ///< One volume, or several that share the displacement.
  std::span<const float> displacement;  ///< For each true voxel, how many voxels further its signal was recorded.
};

/// The volumes that, displaced along `axis`, come closest to all of `recorded`, which must hold equally many each.
/// Signal that leaves at one end of a line returns at the other. `lambda` weighs the squared second differences along
/// the line against the squared residuals.
std::vector<float> restored(const CentredGrid& grid, int axis, std::span<const DistortedVolumes> recorded,
                            double lambda);

}  // namespace twinvox

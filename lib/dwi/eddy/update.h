#pragma once

#include "dwi/eddy/outliers.h"

namespace twinvox {

/// What the comparison of volumes with their predictions found.
struct Residuals {
  const SliceSums& sums;
  std::span<const SliceScore> scores;  ///< Outliers are left out. May be empty.
  CentredGrid grid;                    ///< At full resolution.
  double radius = 0;                   ///< Of the head, in mm.
  bool searching = false;              ///< Far from the answer, where the residuals overstate the noise.
};

struct Update {
  double largest_step_mm = 0;
  /// How well the order in time fixes the pose of each shell against the lowest weighted one. The first is that of
  /// all weighted volumes against the unweighted.
  std::vector<RigidParameters> shell_variances;
};

/// One Gauss-Newton step for all volumes together.
///
/// Besides the images it expects heads to move little between most volumes, and eddy fields to follow the gradient;
/// the data decide how strongly. Predictions cannot see what a whole shell has in common, so those two expectations
/// alone place each shell. With sums of no field terms it moves the poses only.
Update update_parameters(const EddyProblem& problem, const Residuals& residuals,
                         std::vector<VolumeParameters>& parameters);

}  // namespace twinvox

#pragma once

#include "dwi/eddy/update.h"

namespace twinvox {

/// One Gauss-Newton step for the movement within all volumes, whose `excitation_offsets` become cosine series
/// (Andersson et al., NeuroImage 2017, 152:450).
///
/// It expects that movement to be smooth, and fits its size to each volume, so that still ones stay still. Those also
/// settle the movement that a whole shell has in common, which predictions cannot see. `lambda` weighs the
/// expectation against the images. Returns the sums as they would be after the step, for the volumes' own update.
SliceSums update_slice_to_volume(const EddyProblem& problem, const Residuals& residuals,
                                 std::span<const VolumeParameters> parameters, double lambda,
                                 std::vector<RigidParameters>& excitation_offsets);

}  // namespace twinvox

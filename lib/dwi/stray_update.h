#pragma once

#include "dwi/update.h"

namespace twinvox {

/// One Gauss-Newton step for the movement within all volumes, whose `strays` (see excitations.h) become cosine series.
///
/// It expects that movement to be smooth, and fits its size to each volume, so that still ones stay still. Those also
/// settle the movement that a whole pool has in common, which predictions cannot see. `lambda` weighs the
/// expectation against the images. Returns the sums as they would be after the step, for the volumes' own update.
SliceSums update_strays(const Study& study, const Evidence& evidence, std::span<const Placement> placements,
                        double lambda, std::vector<Six>& strays);

}  // namespace twinvox

#pragma once

#include "core/findings.h"
#include "dwi/topup/settings.h"
#include "maths/centred_grid.h"

namespace twinvox {

/// Scales a usual schedule to an image of another size than a human head's, and warns of a user's that cannot fit it.
TopupSettings scaled_to_image(TopupSettings settings, const CentredGrid& grid, Findings& findings);

}  // namespace twinvox

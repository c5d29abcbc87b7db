#pragma once

#include "core/findings.h"
#include "maths/lattice.h"
#include "topup/settings.h"

namespace twinvox {

/// Scales a usual schedule to an image of another size than a human head's, and warns of a user's that cannot fit it.
TopupSettings scaled_to_image(TopupSettings settings, const Lattice& lattice, Findings& findings);

}  // namespace twinvox

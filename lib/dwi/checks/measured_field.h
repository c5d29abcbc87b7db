#pragma once

#include "dwi/acquisition/acquisition.h"
#include "dwi/eddy/level.h"

namespace twinvox {

/// A map as a scanner measured it is noisy, holds only noise outside the head, and may be masked. The Jacobian
/// magnifies each of these. This replaces rough places, and the zeros of a masked map, by a mean of the smooth ones
/// around them.
void clean_measured_field(std::span<float> hz, const CentredGrid& grid);

/// The share of the mask where the level's field would fold an image of that phase encoding over itself.
double folded_share(const Level& level, const Encoding& scan);

}  // namespace twinvox

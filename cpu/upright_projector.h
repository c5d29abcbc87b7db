#pragma once

#include "backend/projection.h"

namespace twinvox::cpu {

/// Applies the projection if the detector's columns run along the volume's second axis, and says whether it did.
/// It takes a copy of the volume.
bool apply_upright(const Projection& task);

}  // namespace twinvox::cpu

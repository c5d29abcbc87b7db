#pragma once

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

inline constexpr const char* unseen_volume =
    "no view sees any of the volume. Check --origin and --spacing, and the projections' origin (--neworigin)";

/// Whether some of the volume falls on the detector in any view, and lies no further from the source than the other
/// side of its orbit.
bool is_seen(const Geometry& geometry, const Grid& detector, const Grid& volume);

/// Throws an InputError if not.
void check_seen(const Geometry& geometry, const Grid& detector, const Grid& volume);

}  // namespace twinvox::ct

#pragma once

#include <optional>

#include "core/findings.h"
#include "core/interval.h"
#include "ct/geometry/geometry.h"

// What filtered backprojection and calibration assume of a scan. Each check throws an InputError where the result
// would be wrong by several percent, and warns from about one.

namespace twinvox::ct {

/// The source circles the y axis in one plane, and the rays stay near that plane. It may travel along the axis if every
/// view still sees all slices of `volume`.
void check_circular_orbit(const Geometry& geometry, const Grid& detector, const std::optional<Grid>& volume,
                          Findings& findings);

/// The rows run across the axis, the same way in every view. The warning is for a filter that runs along rolled rows.
std::optional<std::string> check_roll(const Geometry& geometry, const Grid& detector);

/// The angles in degrees by which the views' detectors lean out of the plane across y.
Interval tilts_of(const Geometry& geometry);

/// Whether the tilt changes as it does about another axis than y.
bool has_other_axis(const Geometry& geometry);

}  // namespace twinvox::ct

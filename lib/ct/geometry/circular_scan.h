#pragma once

#include <optional>

#include "core/findings.h"
#include "core/interval.h"
#include "ct/geometry/geometry.h"

// What filtered backprojection and calibration assume of a scan. Each check throws an InputError where the result
// would be wrong by several percent, and warns from about one.

namespace twinvox::ct {

inline constexpr const char* other_methods = "'twinvox cg' and 'twinvox sart' take any geometry";

enum class OrbitKind { circle, helix, laminography };

/// The kind of orbit that a scan is nearest to; it may still fail that kind's checks. A source that travels along the
/// axis counts as circling if every view sees all slices of `volume`. Throws an InputError for a scan that does not
/// turn about y.
OrbitKind kind_of_orbit(const Geometry& geometry, const Grid& detector, const std::optional<Grid>& volume);

/// For an orbit of the kind `circle`: the source keeps to one plane and one radius, and the rays stay near that plane.
void check_circular_orbit(const Geometry& geometry, const Grid& detector, const std::optional<Grid>& volume,
                          Findings& findings);

/// The rows run across the axis, the same way in every view. The warning is for a filter that runs along rolled rows.
std::optional<std::string> check_roll(const Geometry& geometry, const Grid& detector);

/// The angles in degrees by which the views' detectors lean out of the plane across y.
Interval tilts_of(const Geometry& geometry);

/// Whether the tilt changes as it does about another axis than y.
bool has_other_axis(const Geometry& geometry);

}  // namespace twinvox::ct

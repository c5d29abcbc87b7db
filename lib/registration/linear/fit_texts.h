#pragma once

#include "core/monitor.h"
#include "registration/linear/registration.h"

// What a registration says of the volumes that it has fitted.

namespace twinvox::registration {

/// Tells the user each shift of `centre` and each rotation, and warns of a fit that may be wrong.
void announce_fits(std::span<const Fit> fits, const Vec3& centre, Monitor& monitor);

/// The same as a table with a heading, separated by tabs.
std::string parameters_text(std::span<const Fit> fits, const Vec3& centre);

/// Where the corners of the fixed grid fall, as indices of the moving one.
std::string corners_text(std::span<const Fit> fits, const Grid& fixed, const Grid& moving);

}  // namespace twinvox::registration

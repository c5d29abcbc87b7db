#pragma once

#include "core/monitor.h"
#include "io/file/file.h"
#include "registration/linear/registration.h"

// What a registration says of the volumes that it has fitted, and keeps of them in its workspace.

namespace twinvox {

void write_fit(const Path& path, const registration::Fit& fit);
/// Nothing if the file is missing or damaged.
std::optional<registration::Fit> read_fit(const Path& path);

/// Tells the user each shift of `centre` and each turn, and any doubt about them.
void announce_fits(std::span<const registration::Fit> fits, const Vec3& centre, Monitor& monitor);

/// The same as a table with a heading, separated by tabs.
std::string parameters_text(std::span<const registration::Fit> fits, const Vec3& centre);

/// Where the corners of the fixed grid fall, as indices of the moving one.
std::string corners_text(std::span<const registration::Fit> fits, const Grid& fixed, const Grid& moving);

}  // namespace twinvox

#pragma once

#include <optional>

#include "dwi/eddy/estimation.h"
#include "io/file/file.h"

// A checkpoint of the estimation. It holds every bit, so that a resumed run ends as an uninterrupted one does.

namespace twinvox {

void write_estimate(const Path& path, const Estimate& estimate);

/// Nothing if the file is missing, damaged or of a later version.
std::optional<Estimate> read_estimate(const Path& path);

}  // namespace twinvox

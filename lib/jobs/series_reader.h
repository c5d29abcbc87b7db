#pragma once

#include "jobs/dwi_session.h"

namespace twinvox {

/// Reads the header of one of the series and the files beside it, and adds to the outline what it read and inferred.
AcquiredSeries read_series(const SessionFiles& files, size_t place, JobOutline& outline);

}  // namespace twinvox

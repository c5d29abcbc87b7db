#pragma once

#include "dwi/eddy/settings.h"
#include "dwi/pipeline/session.h"

namespace twinvox {

/// Whether the order of the slices is known, and no series is phase-encoded across them.
bool allows_movement_within_volumes(const DwiSession& session);

/// eddy's usual schedule for movement within a volume.
WithinVolumeSettings usual_within_volume_settings(int64_t order);

/// How dwi corrects a session unless it is told otherwise.
EddySettings inferred_eddy_settings(const DwiSession& session);

}  // namespace twinvox

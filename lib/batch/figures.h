#pragma once

#include "batch/records.h"
#include "run/execution.h"

namespace twinvox::batch {

/// The row of a job that is computed, and whose outputs are still staged.
Outcome outcome_of(Execution& run);

/// Roughly the buffers that a job wants, from its outline alone.
int64_t likely_bytes(const Job& job);

}  // namespace twinvox::batch

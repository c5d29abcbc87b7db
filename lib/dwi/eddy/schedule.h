#pragma once

#include "dwi/eddy/estimation.h"

// The order of the estimation: the checks and the coarse search, each iteration, and the last look at outliers and
// shells. An Estimate holds all that one step hands to the next.

namespace twinvox {

int64_t iteration_count(const EddySettings& settings);
inline int64_t step_count(const EddySettings& settings) { return iteration_count(settings) + 2; }

/// Takes one step, counted from zero, and tells the estimation's monitor what the user should know.
void take_step(int64_t step, Estimation& estimation, Estimate& estimate);

}  // namespace twinvox

#pragma once

#include "dwi/eddy/level.h"
#include "dwi/eddy/problem.h"

// What the sums of slices and of volumes show, before any correction: movement and distortion hardly change them.

namespace twinvox {

/// The slices that are far dimmer than others on both sides, or than the next one in, as when the subject twitched.
/// Those that are as dim in `reference`, another volume of the same head, belong to the object. It may be empty.
std::vector<int64_t> dark_slices(std::span<const float> volume, Int3 size, std::span<const float> reference = {});

/// Warnings for b-values that do not fit the images, a step in gain, and a spoiled b=0 volume that nothing will mend.
std::vector<std::string> brightness_warnings(const EddyProblem& problem, const Level& level);

}  // namespace twinvox

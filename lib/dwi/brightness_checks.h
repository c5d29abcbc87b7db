#pragma once

#include "dwi/level.h"
#include "dwi/study.h"

// What the sums of slices and of volumes show, before any correction: movement and distortion hardly change them.

namespace twinvox {

/// The slices that are far dimmer than others on both sides of them, as when the subject twitched.
std::vector<int64_t> dark_slices(std::span<const float> volume, Voxel size);

/// Warnings for b-values that do not fit the images, a step in gain, and a spoiled b=0 volume that nothing will mend.
std::vector<std::string> doubts_of_brightness(const Study& study, const Level& level);

}  // namespace twinvox

#pragma once

#include <optional>

#include "core/monitor.h"
#include "dwi/acquisition/series.h"
#include "dwi/eddy/level.h"
#include "dwi/eddy/problem.h"

// Defined, in this order, in wild_values.cpp, brightness_checks.cpp and direction_checks.cpp.

namespace twinvox {

// A voxel of a million among thousands, as a division by almost zero leaves, outweighs the rest of the series in every
// least-squares fit, and rings through every spline.

/// Finds values far above the bright end of their group's volumes, unless those show something as bright there.
/// `groups` gives each volume a number that it shares with those of the same contrast.
/// Each becomes the median of its sound neighbours in the slice, in the samples that `changeable` returns; that is
/// called only if there are any. Returns a warning that names their volumes.
std::optional<std::string> mend_wild_values(const SeriesSource& series, std::span<const float> samples,
                                            std::span<const int> groups,
                                            const std::function<std::span<float>()>& changeable);

// What the sums of slices and of volumes show, before any correction: movement and distortion hardly change them.

/// The slices that are far dimmer than others on both sides, or than the next one in, as when the subject twitched.
/// Those that are as dim in `reference`, another volume of the same head, belong to the object. It may be empty.
std::vector<int64_t> dark_slices(std::span<const float> volume, Int3 size, std::span<const float> reference = {});

/// Warnings for b-values that do not fit the images, a step in gain, and a spoiled b=0 volume that nothing will mend.
std::vector<std::string> brightness_warnings(const EddyProblem& problem, const Level& level);

/// Warns of gradient directions that the corrected images contradict: a run whose signal does not follow its table,
/// and a run whose axes are negated or swapped against the first run's. `samples` are volumes × some voxels of the
/// brain. Axes that are wrong in every run alike do not show here.
void check_directions(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                      std::span<const float> samples, Monitor& monitor);

}  // namespace twinvox

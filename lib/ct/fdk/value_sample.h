#pragma once

#include "ct/fdk/fdk_problem.h"
#include "ct/geometry/placed_volume.h"

// A small share of a reconstruction, from which the range of an integer output is chosen before any slab is written.

namespace twinvox::ct {

/// False for a volume that costs less to write twice, and for a helix, which needs all its views.
bool is_worth_sampling(const FdkProblem& problem, Range slices);

/// Values like those of a box of the volume, masked and scaled as they will be. A coarse volume from a few views shows
/// every material, and scattered voxels of one true slice show the noise and the thin structures. It runs on the CPU.
/// The coarse one takes the `unmended` views, since mending all rows would read the whole scan.
std::vector<float> sample_of_values(const PlacedVolume& placed, const Box& box, const Source& views,
                                    const Source& unmended, const FdkOptions& options, const Limits& limits);

}  // namespace twinvox::ct

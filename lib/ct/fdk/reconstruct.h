#pragma once

#include "core/monitor.h"
#include "ct/fdk/fdk_plan.h"

namespace twinvox::ct {

/// Takes consecutive voxels of a box of the volume, starting `offset` voxels into it. Threads call it at once.
using VolumeSink = std::function<void(const Box& box, int64_t offset, std::span<const float> voxels)>;

/// Reconstructs the slabs of a plan. The monitor's units are slices.
void reconstruct(const FdkProblem& problem, const Source& source, const FdkPlan& plan, Backend& backend,
                 const VolumeSink& sink, Monitor& monitor);

/// The whole volume, in memory.
std::vector<float> reconstruct(const FdkProblem& problem, const Source& source, Backend& backend,
                               const Limits& limits = {}, const PlanWishes& wishes = {});

}  // namespace twinvox::ct

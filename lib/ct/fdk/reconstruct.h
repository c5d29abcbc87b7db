#pragma once

#include "core/monitor.h"
#include "ct/fdk/fdk_problem.h"

namespace twinvox::ct {

struct RawViews;

/// What a user may ask of a plan. None of it changes the result by more than rounding.
struct PlanWishes {
  int64_t least_slabs = 1;
  int64_t most_batch_views = max_views;
  std::optional<int64_t> output_slices;  ///< If they are fewer than the volume's.
};

struct FdkPlan {
  std::vector<Range> slabs;
  FdkCapacity capacity;
  Memory memory;
  bool shrank_to_fit_device = false;
  int64_t half_turns = 1;         ///< Of a helix, whose batch holds `capacity.batch_views` wedges from each.
  const RawViews* raw = nullptr;  ///< If the backend corrects the views itself, it reads these and not the source.
};

/// Cuts some slices into the slabs and batches that run fastest within the limits. `raw` is the source before its
/// corrections, if it has any.
FdkPlan plan_fdk(const FdkProblem& problem, const Source& source, Range slices, Backend& backend, const Limits& limits,
                 const PlanWishes& wishes, const RawViews* raw = nullptr);

/// Takes consecutive voxels of a box of the volume, starting `offset` voxels into it. Threads call it at once.
using VolumeSink = std::function<void(const Box& box, int64_t offset, std::span<const float> voxels)>;

/// Reconstructs the slabs of a plan. The monitor's units are slices. If the sink leads to a whole volume on the
/// backend's card, `device_volume` may name that, and slabs then go there by the shortest way.
void reconstruct(const FdkProblem& problem, const Source& source, const FdkPlan& plan, Backend& backend,
                 const VolumeSink& sink, Monitor& monitor, float* device_volume = nullptr);

/// The whole volume, in memory, for any orbit that an FdkProblem takes.
std::vector<float> reconstruct(const FdkProblem& problem, const Source& source, Backend& backend,
                               const Limits& limits = {}, const PlanWishes& wishes = {}, const RawViews* raw = nullptr);

}  // namespace twinvox::ct

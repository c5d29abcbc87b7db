#pragma once

#include "ct/fdk/fdk_problem.h"
#include "operation/source.h"

namespace twinvox::ct {

/// What a user may ask of a plan. None of it changes the result by more than rounding.
struct PlanWishes {
  int64_t least_slabs = 1;
  int64_t most_batch_views = FdkCapacity::max_batch_views;
};

struct FdkPlan {
  std::vector<Range> slabs;
  FdkCapacity capacity;
  Memory memory;
  bool shrank_to_fit_device = false;
};

/// Cuts some slices into the slabs and batches that run fastest within the limits.
FdkPlan plan_fdk(const FdkProblem& problem, const Source& source, Range slices, Backend& backend, const Limits& limits,
                 const PlanWishes& wishes);

}  // namespace twinvox::ct

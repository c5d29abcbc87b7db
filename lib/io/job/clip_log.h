#pragma once

#include "core/grid.h"
#include "io/job/workspace.h"

namespace twinvox {

/// Counts the samples that all the processes of a run have clipped, in a file of the workspace.
class ClipLog {
 public:
  explicit ClipLog(const Workspace& workspace) : path_(workspace.scratch("clipped-v1")) {}

  /// Among some consecutive samples of a box.
  void add(const Box& box, Range samples, int64_t clipped) const;
  /// Samples that were written again after a failure count once.
  int64_t total(const Size3& grid_size) const;

 private:
  Path path_;
};

}  // namespace twinvox

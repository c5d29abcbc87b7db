#pragma once

#include "core/page_buffer.h"
#include "ct/iterative/solver_problem.h"
#include "run/workspace.h"

namespace twinvox {

/// All that SART or conjugate gradients hand from one iteration to the next, in memory and in a checkpoint.
///
/// It is a count of iterations as a float, the solver's state, and with momentum the velocity. Version 2 of the file
/// adds a CRC-32 of these.
class IterationState {
 public:
  IterationState(const SolverProblem& problem, bool has_momentum);

  /// The count of iterations in the workspace's file; nothing if there is none, or if it is damaged.
  static std::optional<int64_t> stored_count(const Workspace& workspace);

  int64_t done() const { return static_cast<int64_t>(*buffer_.data()); }
  void count_iteration() { ++*buffer_.data(); }
  std::span<float> of_solver() const { return all().subspan(1, solver_floats_); }
  std::span<float> velocity() const { return all().subspan(1 + solver_floats_); }
  int64_t bytes() const { return 4 * floats_; }

  /// False, leaving zeros, unless the workspace holds a whole state of this size.
  bool load(const Workspace& workspace);
  void store(const Workspace& workspace);

 private:
  std::span<float> all() const { return {buffer_.data(), static_cast<size_t>(floats_)}; }

  int64_t solver_floats_, floats_;
  PageBuffer buffer_;  // With room for the checksum.
};

}  // namespace twinvox

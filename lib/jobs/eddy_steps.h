#pragma once

#include <functional>

#include "dwi/eddy/schedule.h"
#include "run/job.h"

namespace twinvox {

/// eddy's work as units of a job: each step of the estimation, and then the outputs.
class EddySteps {
 public:
  /// They follow the job's first `first_unit` units. The study must outlive them.
  EddySteps(const EddyProblem& problem, int64_t first_unit) : problem_(problem), first_(first_unit) {}

  int64_t iterations() const { return iteration_count(problem_.settings); }
  Range units() const { return {first_, first_ + step_count(problem_.settings) + 1}; }
  /// Whether the workspace holds what the units before `next_unit` left.
  bool has_state(const Workspace& workspace, int64_t next_unit) const;

  struct Ends {
    std::function<Estimate()> start;
    /// Hears the final estimate, with the reference volume in place.
    std::function<void(Estimation&, const Estimate&)> write_outputs;
  };
  void compute(const Level& level, const Ends& ends, Backend& backend, Range wanted, const Workspace& workspace,
               const Limits& limits, Monitor& monitor) const;

 private:
  const EddyProblem& problem_;
  int64_t first_;
};

}  // namespace twinvox

#pragma once

#include <functional>

#include "dwi/estimation.h"
#include "run/job.h"

namespace twinvox {

/// eddy's work as units of a job: the coarse search, each iteration, the last look at outliers and shells, and the
/// outputs.
class EddySteps {
 public:
  /// They follow the job's first `first_unit` units. The study must outlive them.
  EddySteps(const Study& study, int64_t first_unit) : study_(study), first_(first_unit) {}

  int64_t iterations() const { return movement_iterations() + study_.settings.field_changes.iterations; }
  Range units() const { return {first_, first_ + iterations() + 3}; }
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
  int64_t whole_iterations() const { return std::ssize(study_.settings.fwhm_mm); }
  int64_t movement_iterations() const { return whole_iterations() + std::ssize(study_.settings.within.fwhm_mm); }
  void estimate_step(int64_t step, Estimation& estimation, Estimate& estimate, Monitor& monitor) const;

  const Study& study_;
  int64_t first_;
};

}  // namespace twinvox

#pragma once

#include "dwi/eddy/estimation.h"
#include "operation/operation.h"

namespace twinvox {

// The record holds every bit, so that a resumed run ends as an uninterrupted one does.

void save_estimate(Store& store, const std::string& name, const Estimate& estimate);
std::optional<Estimate> load_estimate(const Store& store, const std::string& name);

/// Takes the final estimate, with the reference volume in place. results.h makes the images from the two.
using EddySink = std::function<void(Estimation&, const Estimate&)>;

/// eddy's work as units of an operation: the checks and the coarse search, each iteration, the last look at outliers
/// and shells, and the result. An Estimate holds all that one hands to the next.
class EddySchedule {
 public:
  /// They follow the operation's first `first_unit` units. The problem must outlive this.
  EddySchedule(const EddyProblem& problem, int64_t first_unit) : problem_(problem), first_(first_unit) {}

  int64_t iterations() const;
  Range units() const { return {first_, first_ + iterations() + 3}; }

  /// Adds the sizes of the work to a report.
  void describe(const CentredGrid& grid, Findings& findings) const;

  /// Whether the store holds what the units before `next_unit` left.
  bool can_resume(const Store& store, int64_t next_unit) const;
  /// Computes those of the `wanted` units that are its own.
  void compute(const Level& level, const std::function<Estimate()>& start, const EddySink& sink, Range wanted,
               const Context& context) const;

 private:
  void take_step(int64_t step, Estimation& estimation, Estimate& estimate) const;

  const EddyProblem& problem_;
  int64_t first_;
};

}  // namespace twinvox

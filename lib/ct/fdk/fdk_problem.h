#pragma once

#include "ct/fdk/circular_problem.h"
#include "ct/fdk/helical_problem.h"

namespace twinvox::ct {

/// Filtered backprojection of a scan about the y axis, by the method that its orbit needs: everything that does not
/// depend on the backend. The scan must be upright (see UprightViews).
class FdkProblem {
 public:
  /// Throws an InputError for an orbit that no method here suits.
  FdkProblem(const Geometry& geometry, const Grid& detector, const Grid& volume, const FdkOptions& options,
             Findings& findings);

  const Geometry& geometry() const { return geometry_; }
  int64_t views() const { return std::ssize(geometry_.views); }
  int64_t slices() const { return slicing_.slices(); }
  int slice_axis() const { return slicing_.slice_axis(); }
  /// Where some slices lie in the volume.
  Box box(Range slices) const { return slicing_.box(slices); }
  /// The source's rows that some slices need, if not all.
  std::optional<Range> rows_read(Range slices) const { return circle_ ? circle_->rows_read(slices) : std::nullopt; }

  /// Just one of these is set. Laminography counts as a circle.
  const std::optional<CircularProblem>& circle() const { return circle_; }
  const std::optional<HelicalProblem>& helix() const { return helix_; }

 private:
  Geometry geometry_;
  Slicing slicing_;
  std::optional<CircularProblem> circle_;
  std::optional<HelicalProblem> helix_;
};

}  // namespace twinvox::ct

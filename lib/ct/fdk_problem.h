#pragma once

#include <map>

#include "ct/ramp.h"
#include "ct/redundancy.h"

namespace twinvox::ct {

struct FdkOptions {
  RedundancyOptions redundancy;
  RampOptions ramp;
};

/// Everything about a reconstruction that does not depend on the backend, worked out once for both.
/// The volume is cut into slices across whichever of its axes lies closest to the rotation axis.
class FdkProblem {
 public:
  FdkProblem(const Geometry& geometry, const Grid& detector, const Grid& volume, const FdkOptions& options,
             Findings& findings);

  int64_t views() const { return std::ssize(maps_); }
  int64_t slices() const { return volume_.size[axes_[1]]; }
  int slice_axis() const { return axes_[1]; }
  const ViewFilter& filter() const { return filter_; }
  const Redundancy& redundancy() const { return redundancy_; }

  /// Where some slices lie in the volume. A slab holds them in the volume's own order.
  Box box(Range slices) const;
  Slab slab(Range slices) const;
  ViewTerms terms(int64_t view, Range slices, const Slab& slab) const;

 private:
  /// The least and greatest pixel coordinates, over all views.
  struct Shadow {
    double low_u = open_jaw, high_u = -open_jaw, low_v = open_jaw, high_v = -open_jaw;
  };
  /// Keeps what it has worked out, so one thread at a time may call it.
  Shadow shadow(Range slices) const;

  Grid detector_, volume_;
  Redundancy redundancy_;
  std::array<int, 3> axes_{};   // The volume's axis for a slab's x, y and z.
  std::vector<PixelMap> maps_;  // From a slab-ordered index in the volume to a pixel of the widened view.
  bool reversed_ = false;       // A slab's y runs against the slices, so that rows rise with it.
  Range columns_;
  ViewFilter filter_;
  mutable std::map<int64_t, Shadow> shadows_;
};

}  // namespace twinvox::ct

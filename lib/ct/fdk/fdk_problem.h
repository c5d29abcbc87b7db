#pragma once

#include <map>

#include "ct/fdk/ramp.h"
#include "ct/fdk/redundancy.h"
#include "ct/fdk/row_shear.h"
#include "operation/source.h"

namespace twinvox::ct {

struct FdkOptions {
  RedundancyOptions redundancy;
  RampOptions ramp;
};

/// Filtered backprojection by the method of Feldkamp, Davis and Kress (1984), weighted as in RTK: everything that does
/// not depend on the backend. The scan must be upright (see UprightViews). The volume is cut into slices across
/// whichever of its axes lies closest to the rotation axis; a slab is a run of slices.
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

  /// Gives a pipeline a slab's measured rows of one view, and the weights of their columns.
  void load(const Source& source, int64_t view, Range rows, std::span<float> weights, std::span<float> pixels) const;
  /// The memory that one call of load() takes for itself.
  int64_t scratch_bytes(const Source& source, int64_t rows) const;
  /// The source's rows behind a slab's measured rows.
  Range rows_behind(Range rows) const;

 private:
  bool shears_rows() const { return redundancy_.varies_by_row(); }
  RowShear shear_of(int64_t view) const { return {redundancy_.geometry().views[view], detector_, margin_}; }
  /// The pixels that are filtered.
  Grid pixels_of(int64_t view) const { return shears_rows() ? shear_of(view).grid() : detector_; }
  int64_t rows() const { return detector_.size[1] + 2 * margin_; }

  /// The least and greatest pixel coordinates, over all views.
  struct Shadow {
    Interval u, v;
    void add(double column, double row) { u.add(column), v.add(row); }
  };
  /// Keeps what it has worked out, so one thread at a time may call it.
  Shadow shadow(Range slices) const;

  Grid detector_, volume_;
  Redundancy redundancy_;
  int64_t margin_;              // Of sheared views.
  std::array<int, 3> axes_{};   // The volume's axis for a slab's x, y and z.
  std::vector<PixelMap> maps_;  // From a slab-ordered index in the volume to a pixel of the widened view.
  bool reversed_ = false;       // A slab's y runs against the slices, so that rows rise with it.
  Range columns_;
  ViewFilter filter_;
  mutable std::map<int64_t, Shadow> shadows_;
};

}  // namespace twinvox::ct

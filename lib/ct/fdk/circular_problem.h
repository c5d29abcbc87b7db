#pragma once

#include <map>

#include "ct/fdk/fdk_options.h"
#include "ct/fdk/gridding.h"
#include "ct/fdk/row_shear.h"
#include "ct/fdk/slicing.h"
#include "ct/geometry/flat_scan.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Filtered backprojection of a circle or of laminography by the method of Feldkamp, Davis and Kress (1984), weighted
/// as in RTK: everything that does not depend on the backend.
class CircularProblem {
 public:
  CircularProblem(FlatScan scan, const Grid& volume, const FdkOptions& options, Findings& findings);

  int64_t views() const { return std::ssize(maps_); }
  bool is_laminography() const { return is_laminography_; }
  const ViewFilter& filter() const { return filter_; }
  /// Null for the direct method.
  const Gridding* gridding() const { return gridding_ ? &*gridding_ : nullptr; }
  const Redundancy& redundancy() const { return redundancy_; }

  Slab slab(Range slices) const;
  ViewTerms terms(int64_t view, Range slices, const Slab& slab) const;

  /// Gives a pipeline a slab's measured rows of one view, and the weights of their columns.
  void load(const Source& measured_views, int64_t view, Range rows, std::span<float> weights,
            std::span<float> pixels) const;
  /// Whether load() gives the source's rows as they are, with the redundancy's weights.
  bool takes_rows_as_measured() const { return !is_resampled() && !shears_rows(); }
  /// The memory that one call of load() takes for itself.
  int64_t scratch_bytes(const Source& measured_views, int64_t rows) const;
  /// The source's rows that some slices need, if not all.
  std::optional<Range> rows_read(Range slices) const;

 private:
  bool is_resampled() const { return !measured_.views.empty(); }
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

  Grid detector_;
  Slicing slicing_;
  Redundancy redundancy_;
  int64_t margin_;  // Of sheared views.
  bool is_laminography_;
  Geometry measured_;           // Of views that are resampled to the flat detector.
  std::vector<PixelMap> maps_;  // From a slab-ordered index in the volume to a pixel of the widened view.
  bool reversed_ = false;       // A slab's y runs against the slices, so that rows rise with it.
  Range columns_;
  ViewFilter filter_;
  std::optional<Gridding> gridding_;
  mutable std::map<int64_t, Shadow> shadows_;
};

}  // namespace twinvox::ct

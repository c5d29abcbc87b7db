#pragma once

#include "ct/fdk/fdk_options.h"
#include "ct/fdk/slicing.h"
#include "ct/geometry/helix.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Weighted filtered backprojection of a helix (Stierstorfer et al. 2004): everything that does not depend on the
/// backend. The views are rebinned to wedges, whose rows are filtered. A voxel then takes, for each direction, a
/// weighted mean of the wedges that see it.
class HelicalProblem {
 public:
  /// Throws an InputError unless the scan is a helix that measures the volume from every direction.
  HelicalProblem(const Geometry& geometry, const Grid& detector, const Grid& volume, const FdkOptions& options,
                 Findings& findings);

  const Helix& helix() const { return helix_; }
  const Slicing& slicing() const { return slicing_; }
  const ViewFilter& filter() const { return filter_; }
  /// Of each row of a wedge, before they are divided by their sum over the rays of one direction.
  std::vector<float> row_weights() const;

  /// The wedges that may see some slices.
  Range wedges_seeing(Range slices) const;
  /// How many half turns those belong to.
  int64_t half_turns_seeing(Range slices) const {
    const Range wedges = wedges_seeing(slices);
    return divide_up(wedges.end, helix_.directions()) - wedges.begin / helix_.directions();
  }
  /// The rows of some wedges to which those slices may project.
  Range rows_seeing(Range slices, Range wedges) const;

  /// Makes some rows of consecutive wedges, weighted for the filter, on `threads` threads. They lie `stride` apart.
  void rebin(const Source& source, Range wedges, Range rows, int threads, int64_t stride, float* pixels) const;
  /// The memory that each of those threads takes for itself.
  int64_t scratch_bytes(const Source& source) const;

 private:
  /// How much the volume's place between the source and the detector changes what a wedge sees.
  struct Spread {
    Interval row_heights;
    double lift = 0;  ///< Of a column's source, from that of the middle one.
  };

  Spread spread() const;
  void check_coverage(bool warns_of_ends, Findings& findings) const;
  Interval heights_of(Range slices) const;
  /// The first wedge in which a column's source is at this angle or beyond.
  int64_t first_wedge_from(double angle, int64_t column) const;
  void scatter_view(const Source& source, int64_t rank, Range wedges, Range rows, int64_t stride, float* pixels) const;

  Geometry geometry_;
  Slicing slicing_;
  Helix helix_;
  ViewFilter filter_;
  double radius_ = 0;  // Of the volume, about the axis.
  Spread spread_;
  std::vector<double> fan_angles_;
  std::vector<float> cosines_;  // Of the tilt of each of a wedge's rays.
};

}  // namespace twinvox::ct

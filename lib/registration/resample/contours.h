#pragma once

#include "core/affine.h"
#include "core/interval.h"
#include "registration/resample/samples.h"

// Structures that are drawn slice by slice, as in DICOM RT.

namespace twinvox::registration {

/// A closed polygon in one plane.
using Contour = std::vector<Vec3>;

struct Structure {
  std::string name;
  std::vector<Contour> contours;
};

/// The parallel slices on which some structures were drawn. Each reaches halfway to the next.
class ContourSlices {
 public:
  /// Masks are laid out to suit `output`. Throws an InputError, which starts with `name`, unless all contours are flat
  /// and parallel.
  ContourSlices(std::span<const Structure> structures, const Grid& output, const std::string& name);

  /// One around a structure that has contours.
  Grid grid_of(const Structure& structure) const;
  /// The share of each of that grid's voxels that lies inside, by the even-odd rule, which makes holes.
  Samples shares_of(const Structure& structure) const;

 private:
  /// -1 between slices that lie far apart, and beyond the outermost.
  int64_t slice_at(double height) const;
  /// The nearest.
  int64_t slice_of(double height) const;

  Grid lattice_;                   ///< Of every mask. Its third axis is the normal.
  std::vector<double> heights_;    ///< Of the slices, ascending, as indices of the lattice.
  std::vector<Interval> extents_;  ///< Likewise.
};

}  // namespace twinvox::registration

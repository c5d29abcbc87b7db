#pragma once

#include "core/affine.h"
#include "registration/resample/samples.h"
#include "registration/resample/slice_extents.h"

// Structures that are drawn slice by slice, as in DICOM RT.

namespace twinvox::registration {

/// A closed polygon in one plane.
using Contour = std::vector<Vec3>;

struct Structure {
  std::string name;
  std::vector<Contour> contours;
};

/// The parallel slices on which some structures were drawn. Each has slices of its own, since a small one is often
/// drawn more finely; the others only help to tell a slice without contours from a thick one.
class ContourSlices {
 public:
  /// The structures must outlive this. Masks are laid out to suit `output`. Throws an InputError, which starts with
  /// `name`, unless all contours are flat and parallel.
  ContourSlices(std::span<const Structure> structures, const Grid& output, const std::string& name);

  /// One around a structure that has contours.
  Grid grid_of(size_t structure) const;
  /// The share of each of that grid's voxels that lies inside, by the even-odd rule, which makes holes.
  Samples shares_of(size_t structure) const;

 private:
  std::span<const Structure> structures_;
  Grid lattice_;  ///< Heights count from its origin, along its third axis.
  std::vector<std::vector<SliceExtent>> slices_;
};

}  // namespace twinvox::registration

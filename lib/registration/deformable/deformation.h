#pragma once

#include "numerics/banded_map.h"
#include "registration/resample/warp.h"

namespace twinvox::registration {

/// Takes a position p in the fixed image to linear(p + u(p)), where u is a cubic B-spline (Rueckert et al., IEEE Trans.
/// Medical Imaging 1999, 18:712). Its knots lie along the fixed image's axes, and cover all of it.
class Deformation {
 public:
  /// With u = 0.
  Deformation(const Grid& fixed, const Affine& linear, double knot_mm);

  const Affine& linear() const { return linear_; }
  const Grid& knots() const { return knots_; }
  /// Three volumes, in mm along the axes.
  std::vector<float> coefficients;

  /// Halves the distance between the knots, and leaves u as it is.
  void refine();
  /// Replaces each coefficient by a mean of those around it.
  void smooth();

  /// From the knots to the voxels of a grid with the same axes.
  std::array<BandedMap, 3> maps_to(const Grid& grid) const;
  /// The whole transform on the fixed grid.
  DisplacementField field() const;

 private:
  void map_coefficients(const std::array<BandedMap, 3>& maps);

  Grid fixed_;
  Affine linear_;
  Grid knots_;
};

/// Cubic voxels along the axes of `like`, around a position.
Grid lattice_around(const Vec3& centre, const Grid& like, const Size3& size, double voxel_mm);

}  // namespace twinvox::registration

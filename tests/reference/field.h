#pragma once

#include "tests/reference/epi.h"

// The cost that topup minimises, in double precision and from its definition.

namespace twinvox::reference {

/// Cubic B-splines, of which the first is centred one spacing before voxel 0.
struct KnotField {
  Size3 counts, spacings;
  std::vector<double> coefficients;

  /// At a voxel index; or its slope per voxel along an axis.
  double at(const Vec3& index, int slope_axis = -1) const;
  /// The sum of the squared second differences per mm, or of the first.
  double roughness(const Vec3& voxel_mm, bool of_slope) const;
};

struct DisplacedVolume {
  std::span<const float> samples;
  Mat3 rotation;  ///< With the translation, from the volume to the reference.
  Vec3 translation;
  int axis = 1;
  double readout = 0;
};

/// The value of each volume, corrected, at each of the points, and how far the point counts.
struct CorrectedPoints {
  std::vector<std::vector<double>> values;
  std::vector<double> weights;
};
CorrectedPoints corrected_points(const EpiGrid& grid, const EpiGrid& points, const KnotField& field,
                                 const std::vector<DisplacedVolume>& volumes);

}  // namespace twinvox::reference

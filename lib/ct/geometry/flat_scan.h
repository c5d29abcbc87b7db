#pragma once

#include <optional>

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

/// A circular scan as filtered backprojection needs it: on a flat detector, whose rows run along the source's way.
/// Where the measured detector is no such one, this describes another that sees the same rays.
struct FlatScan {
  struct Measured {
    Geometry geometry;
    Grid detector;
  };

  Geometry geometry;
  Grid detector;
  std::optional<Measured> measured;  ///< If the views must be resampled.
  double origin_height = 0;          ///< Where on the rotation axis both geometries have their origin.
  bool is_laminography = false;
};

/// A cylindrical detector gives way to the plane that touches it.
FlatScan flat_circle(const Geometry& geometry, const Grid& detector);

/// The origin moves to where the rays cross the axis. A detector that is rolled or curved, or lies across the axis,
/// gives way to one that faces the source. Throws an InputError unless the source circles the y axis.
FlatScan flat_laminography(const Geometry& geometry, const Grid& detector);

/// The angle in radians by which the ray through the origin leans out of the plane across y.
inline double elevation_of(const View& view) {
  return std::atan2(view.vectors().source.y, distance_from_axis(view.vectors().source));
}

}  // namespace twinvox::ct

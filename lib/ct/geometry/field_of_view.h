#pragma once

#include <span>

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

/// In the x-z plane: the points p where normal · p + distance ≥ 0. The normal has unit length.
struct HalfPlane {
  double normal_x = 0, normal_z = 0, distance = 0;
};

/// A negative radius means that there is no such circle.
struct Circle {
  double x = 0, z = 0, radius = 0;
};

Circle largest_circle_within(std::span<const HalfPlane> half_planes);

/// The largest circles inside the rays of all level views at their low-u edge, their high-u edge, and both.
struct FieldOfView {
  Circle low, high, both;
};

/// For a cone beam. The jaws count as edges too.
FieldOfView field_of_view(const Geometry& geometry, const Grid& detector);

}  // namespace twinvox::ct

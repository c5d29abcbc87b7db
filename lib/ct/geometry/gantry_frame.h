#pragma once

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

/// The frame in which the CT methods work: the origin is the isocentre, and y is the rotation axis if there is one.
struct GantryFrame {
  Affine from_given;     ///< Rigid, from the frame of the user's geometry and volume.
  bool has_axis = true;  ///< Whether the views turn about one axis, as on a circle or a helix.
};

/// Finds it from the views alone. An axis that lies along x or z is brought to y by right angles.
GantryFrame find_gantry_frame(const Geometry& geometry, const Grid& detector);

/// The rotation by right angles that takes a coordinate axis to y.
Mat3 axis_to_y(int axis);
/// The rotation by right angles that lies nearest to another, above all in what it takes to y.
Mat3 nearest_right_angles(const Mat3& rotation);

/// The same rays, or samples, in the frame that a rigid transform leads to.
Geometry moved(Geometry geometry, const Affine& rigid);
Grid moved(const Grid& grid, const Affine& rigid);

}  // namespace twinvox::ct

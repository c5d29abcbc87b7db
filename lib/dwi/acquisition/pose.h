#pragma once

#include "core/affine.h"

namespace twinvox {

/// Three translations in mm, then three angles in radians.
using RigidParameters = std::array<double, 6>;

/// A rotation about the centre of the grid, followed by a shift in mm.
using Pose = Affine;

/// As in .eddy_parameters: Rx(-a) Ry(-b) Rz(-c).
Pose pose_from_eddy(const RigidParameters& parameters);
RigidParameters to_eddy(const Pose& pose);

/// With right-handed angles, which for a small step are the components of the rotation vector.
Pose pose_from_step(const RigidParameters& step);
RigidParameters to_step(const Pose& pose);

}  // namespace twinvox

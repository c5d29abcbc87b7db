#pragma once

#include <algorithm>

#include "core/affine.h"

namespace twinvox {

/// Three translations in mm, then three angles in radians.
using RigidParameters = std::array<double, 6>;

/// A rotation about the centre of the grid, followed by a shift in mm.
using Pose = Affine;

inline RigidParameters with_angles_reversed(const RigidParameters& p) {
  return {p[0], p[1], p[2], -p[3], -p[4], -p[5]};
}

/// As in .eddy_parameters: Rx(-a) Ry(-b) Rz(-c).
inline Pose pose_from_eddy(const RigidParameters& parameters) {
  Pose pose{.offset = {parameters[0], parameters[1], parameters[2]}};
  for (int axis = 0; axis < 3; ++axis) {
    const int next = (axis + 1) % 3, last = (axis + 2) % 3;
    Mat3 rotation;
    rotation.rows[next][next] = rotation.rows[last][last] = std::cos(parameters[3 + axis]);
    rotation.rows[next][last] = std::sin(parameters[3 + axis]);
    rotation.rows[last][next] = -rotation.rows[next][last];
    pose.matrix = pose.matrix * rotation;
  }
  return pose;
}

inline RigidParameters to_eddy(const Pose& pose) {
  const auto& rows = pose.matrix.rows;
  return {pose.offset.x,
          pose.offset.y,
          pose.offset.z,
          std::atan2(rows[1].z, rows[2].z),
          -std::asin(std::clamp(rows[0].z, -1.0, 1.0)),
          std::atan2(rows[0].y, rows[0].x)};
}

/// With right-handed angles, which for a small step are the components of the rotation vector.
inline Pose pose_from_step(const RigidParameters& step) { return pose_from_eddy(with_angles_reversed(step)); }
inline RigidParameters to_step(const Pose& pose) { return with_angles_reversed(to_eddy(pose)); }

}  // namespace twinvox

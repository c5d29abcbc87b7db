#pragma once

#include <array>

#include "core/vector.h"

namespace twinvox {

/// Three translations in mm, then three angles in radians.
using RigidParameters = std::array<double, 6>;

/// A turn about the centre of the grid, followed by a shift.
struct Pose {
  Mat3 rotation;
  Vec3 translation;

  Vec3 operator()(const Vec3& point) const { return rotation * point + translation; }
};

/// `second` after `first`.
inline Pose operator*(const Pose& second, const Pose& first) {
  return {second.rotation * first.rotation, second(first.translation)};
}
Pose inverse(const Pose& pose);

/// As in .eddy_parameters: Rx(-a) Ry(-b) Rz(-c).
Pose pose_from_eddy(const RigidParameters& parameters);
RigidParameters to_eddy(const Pose& pose);

/// With right-handed angles, which for a small step are the components of the turn's axis.
Pose pose_from_step(const RigidParameters& step);
RigidParameters to_step(const Pose& pose);

}  // namespace twinvox

#include "dwi/acquisition/pose.h"

#include <algorithm>

namespace twinvox {
namespace {

RigidParameters with_angles_reversed(const RigidParameters& p) { return {p[0], p[1], p[2], -p[3], -p[4], -p[5]}; }

}  // namespace

Pose inverse(const Pose& pose) {
  const Mat3 back = transposed(pose.rotation);
  return {back, -1 * (back * pose.translation)};
}

Pose pose_from_eddy(const RigidParameters& parameters) {
  Pose pose{.translation = {parameters[0], parameters[1], parameters[2]}};
  for (int axis = 0; axis < 3; ++axis) {
    const int next = (axis + 1) % 3, last = (axis + 2) % 3;
    Mat3 turn;
    turn.rows[next][next] = turn.rows[last][last] = std::cos(parameters[3 + axis]);
    turn.rows[next][last] = std::sin(parameters[3 + axis]);
    turn.rows[last][next] = -turn.rows[next][last];
    pose.rotation = pose.rotation * turn;
  }
  return pose;
}

RigidParameters to_eddy(const Pose& pose) {
  const auto& rows = pose.rotation.rows;
  return {pose.translation.x,
          pose.translation.y,
          pose.translation.z,
          std::atan2(rows[1].z, rows[2].z),
          -std::asin(std::clamp(rows[0].z, -1.0, 1.0)),
          std::atan2(rows[0].y, rows[0].x)};
}

Pose pose_from_step(const RigidParameters& step) { return pose_from_eddy(with_angles_reversed(step)); }
RigidParameters to_step(const Pose& pose) { return with_angles_reversed(to_eddy(pose)); }

}  // namespace twinvox

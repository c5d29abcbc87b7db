#include "dwi/acquisition/pose.h"

#include <gtest/gtest.h>

#include "tests/support/property.h"

namespace twinvox::test {
namespace {

TEST(Pose, FollowsEddysConventions) {
  // A right-handed turn of 0.1 about z, which takes x towards y, is c = -0.1.
  EXPECT_NEAR(pose_from_eddy({0, 2, 0, 0, 0, -0.1})({1, 0, 0}).y, 2 + std::sin(0.1), 1e-15);
  check_property(100, [] {
    RigidParameters parameters{};
    for (double& value : parameters) value = any_real(-1.5, 1.5);
    const RigidParameters same = to_eddy(pose_from_eddy(parameters)),
                          none = to_step(rigid_inverse(pose_from_step(parameters)) * pose_from_step(parameters));
    for (int k = 0; k < 6; ++k) RC_ASSERT(std::abs(same[k] - parameters[k]) + std::abs(none[k]) < 1e-12);
  });
}

}  // namespace
}  // namespace twinvox::test

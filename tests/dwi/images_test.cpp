#include "dwi/acquisition/images.h"

#include <gtest/gtest.h>

#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

TEST(Images, DistanceCountsStepsToTheMask) {
  check_property(30, [] {
    const Int3 size{any_integer(1, 7), any_integer(1, 7), any_integer(1, 7)};
    const Int3 seed = voxel_at(any_integer(0, static_cast<int>(size.product()) - 1), size);
    std::vector<std::uint8_t> mask(size.product());
    mask[offset_of(seed, size)] = 1;
    const std::vector<std::uint8_t> distance = distance_to(mask, size);
    for (int64_t at = 0; at < size.product(); ++at) {
      const Int3 voxel = voxel_at(at, size);
      RC_ASSERT(distance[at] == std::abs(voxel.x - seed.x) + std::abs(voxel.y - seed.y) + std::abs(voxel.z - seed.z));
    }
  });
}

TEST(Images, EmptyPlanesAreCopiedOrBridgedAcrossTheWrap) {
  std::vector<float> plane{0, 0, 0, 1, 2, 0, 7, 8, 0, 0, 0, 0};
  fill_empty_planes(plane, {3, 4, 1}, 1);
  EXPECT_LT(relative_l2(plane, std::vector<float>{3, 4, 4, 1, 2, 2, 7, 8, 8, 5, 6, 6}), 1e-6);
}

}  // namespace
}  // namespace twinvox::test

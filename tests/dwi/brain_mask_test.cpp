#include "dwi/pipeline/brain_mask.h"

#include "dwi/acquisition/images.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

TEST(BrainMask, KeepsVentriclesAndDropsFatAndEyesAtAnyScale) {
  for (const float scale : {1.0F, 0.07F}) {
    const CentredGrid grid{{56, 64, 30}, {3 * scale, 3 * scale, 4 * scale}};  // It cuts the top and the bottom.
    std::vector<float> unweighted = noise(grid.voxels(), 1), weighted = noise(grid.voxels(), 2);
    const auto place = [&](int64_t at) { return (1.0 / scale) * widened(grid.position(voxel_at(at, grid.size))); };
    for (int64_t at = 0; at < grid.voxels(); ++at) {
      const Vec3 point = place(at);
      const bool is_fluid = norm(point) < 16 || norm(point - Vec3{25, 80, -20}) < 10;
      const bool is_fat = norm(point) > 72 && norm(point) < 77 && point.y < 0;
      const bool is_bridge = norm(point) < 75 && point.y < 0 && std::hypot(point.x, point.z) < 4;
      const double coil = 1 + dot(point, point) / 4000;
      unweighted[at] += coil * (is_fluid ? 60 : norm(point) < 62 ? 25 : 0);
      weighted[at] += coil * (!is_fluid && (norm(point) < 62 || is_fat || is_bridge) ? 8 : 0);
    }
    const std::vector<std::uint8_t> mask = brain_mask(grid, unweighted, weighted);
    int64_t wrong = 0;
    for (int64_t at = 0; at < grid.voxels(); ++at)
      wrong += (mask[at] != 0 ? norm(place(at)) > 70 : norm(place(at)) < 60) ? 1 : 0;
    EXPECT_EQ(wrong, 0) << scale;
  }
  const std::vector<float> flat(512, 3);
  EXPECT_TRUE(brain_mask({{8, 8, 8}}, flat, flat).empty());
}

TEST(BrainMask, DilatesByEuclideanDistance) {
  check_property(25, [] {
    const CentredGrid grid{{any_integer(1, 7), any_integer(1, 7), any_integer(1, 5)}, {1, 1.5F, 2.25F}};
    const double mm = any_integer(0, 5) + 0.1;
    std::vector<std::uint8_t> mask(grid.voxels());
    for (std::uint8_t& inside : mask) inside = any_integer(0, 19) == 0 ? 1 : 0;
    const auto place = [&](int64_t at) { return widened(grid.position(voxel_at(at, grid.size))); };
    const std::vector<std::uint8_t> grown = dilated(mask, grid, mm);
    for (int64_t at = 0; at < grid.voxels(); ++at) {
      bool is_near = false;
      for (int64_t other = 0; other < grid.voxels(); ++other)
        is_near |= mask[other] != 0 && norm(place(at) - place(other)) <= mm;
      RC_ASSERT((grown[at] != 0) == is_near);
    }
  });
}

}  // namespace
}  // namespace twinvox::test

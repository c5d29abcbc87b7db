#include "ct/geometry/gantry_frame.h"

#include "ct/geometry/voxel_order.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

Affine any_rigid_transform() {
  return {rotation_from_vector({any_real(-2, 2), any_real(-2, 2), any_real(-2, 2)}),
          {any_real(-900, 900), any_real(-900, 900), any_real(-900, 900)}};
}

TEST(GantryFrame, IsFoundAgainInAnyOtherFrame) {
  check_property(100, [] {
    const bool is_parallel = any_integer(0, 2) == 0;
    ct::Geometry geometry = ct::circular_geometry({.gantry = any_real(0, 360),
                                                   .out_of_plane = any_integer(0, 1) * any_real(-50, 50),
                                                   .in_plane = any_real(0, 360),
                                                   .sid = 400,
                                                   .sdd = is_parallel ? 0.0 : 700.0,
                                                   .offset_x = any_real(-40, 40)},
                                                  any_integer(5, 40), any_real(40, 700));
    ct::make_helix(geometry, any_integer(0, 1) * any_real(-3, 3));
    const Affine away = any_rigid_transform();
    const ct::GantryFrame found =
        ct::find_gantry_frame(ct::moved(geometry, away), ct::centred_detector({9, 7, 1}, {1, 1, 1}));
    RC_ASSERT(found.has_axis);
    // What is left turns about y, perhaps upside down, and at most slides along it.
    const Affine left = found.from_given * away;
    RC_ASSERT(is_rotation(left.matrix, 1e-12));
    RC_ASSERT(std::abs(left.matrix.rows[1].y) > 1 - 1e-10);
    RC_ASSERT(ct::distance_from_axis(left.offset) < 1e-3);
    RC_ASSERT(is_parallel || std::abs(left.offset.y) < 1e-3);
  });
}

TEST(GantryFrame, AnAxisNearlyAlongZLeavesTheVolumeSquareToTheGantry) {
  const ct::Geometry circle = ct::circular_geometry({.sid = 400, .sdd = 700}, 20, 360);
  const Affine to_z{ct::axis_rotation(0, 90.02)};
  const Mat3 found = ct::find_gantry_frame(ct::moved(circle, to_z), Grid()).from_given.matrix;
  EXPECT_EQ(found.rows[1].z, 1);
  EXPECT_EQ(found.rows[0].y, 1);
}

TEST(GantryFrame, RandomPosesHaveNoAxisButAnIsocentre) {
  check_property(30, [] {
    const Vec3 isocentre = any_rigid_transform().offset;
    ct::Geometry geometry = ct::circular_geometry({.sid = 400, .sdd = 700}, 12, 360);
    for (ct::View& view : geometry.views) view = view.moved({any_rigid_transform().matrix, isocentre});
    const ct::GantryFrame found = ct::find_gantry_frame(geometry, Grid());
    RC_ASSERT(!found.has_axis);
    RC_ASSERT(norm(found.from_given(isocentre)) < 1e-2);
  });
}

TEST(GantryFrame, NeitherASlidingSourceNorASpinningDetectorMakesAnAxis) {
  for (const auto parameter : {&ct::RtkView::source_x, &ct::RtkView::in_plane}) {
    ct::Geometry geometry = ct::circular_geometry({.sid = 400, .sdd = 700}, 12, 0);
    double step = 0;
    geometry.change_parameters([&](ct::RtkView& view) { view.*parameter = 10 * step++; });
    const ct::GantryFrame found = ct::find_gantry_frame(geometry, Grid());
    EXPECT_FALSE(found.has_axis);
    for (const ct::View& view : ct::moved(geometry, found.from_given).views) EXPECT_GT(view.rtk().sid, 100);
  }
}

TEST(VoxelOrder, TheAxisAlongTheColumnsComesSecondAndEachSampleKeepsItsPlace) {
  const ct::Geometry circle = ct::circular_geometry({.in_plane = 5, .sid = 400, .sdd = 700}, 12, 360);
  for (int axis = 0; axis < 3; ++axis) {
    const Grid stored = centred_grid({2, 3, 4}, {1, 2, 3}, ct::axis_to_y(axis)),
               held = ct::with_second_axis(stored, axis);
    EXPECT_EQ(ct::axis_along_columns(circle, Grid(), stored), axis);
    const auto heights_in = [](const Grid& grid) {
      std::vector<float> values;
      for (int64_t at = 0; at < grid.samples(); ++at) {
        const Size3 index{at % grid.size[0], at / grid.size[0] % grid.size[1], at / grid.size[0] / grid.size[1]};
        values.push_back(static_cast<float>(dot(grid.position(to_vector(index)), {1, 16, 256})));
      }
      return values;
    };
    std::vector<float> values = heights_in(stored);
    ct::make_second_axis(stored.size, axis, values);
    EXPECT_EQ(values, heights_in(held));
  }
}

}  // namespace
}  // namespace twinvox::test

#include "core/affine.h"
#include "core/parallel.h"
#include "cpu/backend.h"
#include "cpu/ct/fan_projector.h"
#include "ct/projector/projector_inputs.h"
#include "tests/ct/projectors.h"

namespace twinvox::test {
namespace {

TWINVOX_ON_BOTH_BACKENDS(Projectors);

TEST_P(Projectors, BothPairsAreMatchedAndRepeatOnEveryKindOfScan) {
  for (const auto& [name, geometry, detector, volume] : all_kinds_of_scan()) {
    const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
    for (const ct::ProjectorChoice& pair : {joseph_pair, footprint_pair}) {
      const ct::Projector projector(backend(), {}, geometry, detector, volume, pair);
      const std::vector<float> ax = projected_by(projector, detector, x), aty = spread_by(projector, detector, y);
      EXPECT_NEAR(dot_product(x, aty) / dot_product(ax, y), 1, 1e-5) << name;

      const ct::Projector on_host(backend_named("cpu"), {}, geometry, detector, volume, pair);
      EXPECT_LT(relative_l2(ax, projected_by(on_host, detector, x)), 1e-5) << name;
      EXPECT_LT(relative_l2(aty, spread_by(on_host, detector, y)), 1e-5) << name;
      const int threads = thread_count();
      for (const int other : {1, 7}) {
        set_thread_count(other);
        EXPECT_TRUE(projected_by(projector, detector, x) == ax) << name;
        EXPECT_TRUE(spread_by(projector, detector, y) == aty) << name;
      }
      set_thread_count(threads);
    }
  }
}

// With this many views, several warps of a GPU's block find the rays of a tile.
TEST_P(Projectors, JosephsPairRepeatsWithManyViews) {
  const Grid volume = centred_grid({96, 96, 96}, {1, 1, 1}), detector = centred_grid({24, 24, 1440}, {6, 6, 1});
  const ct::Projector projector(backend(), {}, ct::circular_geometry({.sid = 400, .sdd = 600}, 1440, 360), detector,
                                volume, joseph_pair);
  const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
  const std::vector<float> ax = projected_by(projector, detector, x), aty = spread_by(projector, detector, y);
  for (int again = 0; again < 3; ++again) {
    EXPECT_TRUE(projected_by(projector, detector, x) == ax);
    EXPECT_TRUE(spread_by(projector, detector, y) == aty);
  }
}

TEST_P(Projectors, JosephsSumsAreThoseOfTheRaysWalkedOneByOne) {
  for (const auto& [name, geometry, detector, volume] : all_kinds_of_scan()) {
    const std::vector<float> voxels = noise(volume.samples());
    const ct::Projector projector(backend(), {}, geometry, detector, volume);
    const Projection scan = projector.part({0, detector.size[2]});
    std::vector<float> walked;
    for (const ViewRays& view : scan.views) {
      for (int64_t at = 0; at < detector.size[0] * detector.size[1]; ++at) {
        const VoxelRay ray = voxel_ray(view, scan.frame, at % detector.size[0], at / detector.size[0]);
        walked.push_back(sum_along(ray, scan.frame, voxels.data()));
      }
    }
    EXPECT_LT(relative_l2(projected_by(projector, detector, voxels), walked), 2e-6) << name;
  }
}

/// Joseph's transpose, ray by ray and in double precision.
std::vector<double> walked_back(const Projection& scan, const std::vector<float>& pixels) {
  std::vector<double> voxels(scan.voxels());
  for (int64_t at = 0; at < std::ssize(pixels); ++at) {
    const int64_t line = at / scan.stack[0];
    walk_ray(voxel_ray(scan.views[line / scan.stack[1]], scan.frame, at % scan.stack[0], line % scan.stack[1]),
             scan.frame, 0, scan.frame.size[1],
             [&](int64_t voxel, float weight) { voxels[voxel] += double{weight} * pixels[at]; });
  }
  return voxels;
}

// A GPU cuts a volume of this size into several layers, and several tiles on each side.
TEST_P(Projectors, BothPairsTakeEachRayOnceWhateverThePoseAndTheSizes) {
  check_property(backend().is_gpu() ? 300 : 10, [] {
    const auto size = [] { return std::exp(any_real(-0.5, 0.5)); };
    const Grid volume =
        centred_grid({any_integer(1, 90), any_integer(1, 60), any_integer(1, 90)}, {size(), size(), size()});
    const double sid = std::exp(any_real(3, 7)), turn = any_integer(0, 2) == 0 ? 360 : any_integer(0, 1) * 3;
    const Grid detector = centred_grid({any_integer(1, 40), any_integer(1, 60), any_integer(1, 5)},
                                       {std::exp(any_real(-1, 2)), std::exp(any_real(-2, 1.5)), 1});
    ct::Geometry geometry = ct::circular_geometry({.gantry = any_real(0, 360),
                                                   .out_of_plane = turn * any_real(0, 1),
                                                   .in_plane = turn * any_real(0, 1),
                                                   .sid = sid,
                                                   .sdd = any_integer(0, 3) == 0 ? 0 : 2 * sid,
                                                   .offset_x = any_real(-20, 20)},
                                                  detector.size[2], any_real(1, 360));
    geometry.cylinder_radius = any_integer(0, 3) == 0 ? sid * any_real(0.8, 4) : 0;
    const ct::Projector projector(backend(), {}, geometry, detector, volume);
    const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
    const std::vector<double> expected = walked_back(projector.part({0, detector.size[2]}), y);
    RC_PRE(std::ranges::max(expected) > 0.3);
    const std::vector<float> aty = spread_by(projector, detector, y);
    RC_ASSERT(relative_l2(aty, expected) < 1e-5);
    RC_ASSERT(std::abs(dot_product(x, aty) / dot_product(projected_by(projector, detector, x), y) - 1) < 1e-5);

    const ct::Projector beams(backend(), {}, geometry, detector, volume, footprint_pair);
    const ct::Projector on_host(backend_named("cpu"), {}, geometry, detector, volume, footprint_pair);
    const std::vector<float> spread = spread_by(beams, detector, y);
    RC_ASSERT(relative_l2(spread, spread_by(on_host, detector, y)) < 1e-4);
    RC_ASSERT(std::abs(dot_product(x, spread) / dot_product(projected_by(beams, detector, x), y) - 1) < 1e-5);
  });
}

TEST_P(Projectors, JosephsTransposeIsPreciseBesideHugePixelsAndAtAnyScale) {
  const Grid volume = centred_grid({40, 30, 40}, {1, 1, 1}), detector = centred_grid({50, 40, 6}, {1.5, 1.5, 1});
  const ct::Projector projector(backend(), {}, ct::circular_geometry({.sid = 200, .sdd = 300}, 6, 360), detector,
                                volume);
  const Projection scan = projector.part({0, 6});
  std::vector<float> huge(detector.samples());
  for (size_t at = 0; at < huge.size(); at += 1009) huge[at] = 1e6;
  const std::vector<double> of_huge = walked_back(scan, huge);
  for (const float scale : {1e-25F, 1.0F, 1e25F}) {
    std::vector<float> pixels = noise(detector.samples());
    for (size_t at = 0; at < huge.size(); ++at) pixels[at] = scale * (pixels[at] + huge[at]);
    std::vector<float> found = spread_by(projector, detector, pixels);
    std::vector<double> expected = walked_back(scan, pixels);
    for (size_t at = 0; at < found.size(); ++at) {
      found[at] = of_huge[at] == 0 ? found[at] / scale : 0;
      expected[at] = of_huge[at] == 0 ? expected[at] / scale : 0;
    }
    EXPECT_LT(relative_l2(found, expected), 1e-4) << scale;
  }
}

TEST_P(Projectors, JosephsTransposeSumsVeryManyRaysInOneVoxel) {
  const Grid volume = centred_grid({3, 3, 3}, {20, 20, 20}), detector = centred_grid({90, 90, 8}, {0.2, 0.2, 1});
  for (const double roll : {0, 1}) {
    const ct::Projector projector(
        backend(), {}, ct::circular_geometry({.in_plane = roll, .sid = 200, .sdd = 300}, 8, 20), detector, volume);
    const std::vector<float> ones(detector.samples(), 1.0F);
    EXPECT_LT(relative_l2(spread_by(projector, detector, ones), walked_back(projector.part({0, 8}), ones)), 1e-4);
  }
}

TEST_P(Projectors, JosephsTransposeKeepsItsDigitsOnLargeCylindersOfAnyRadius) {
  const Grid volume = centred_grid({12, 12, 12}, {2, 2, 2}), detector = centred_grid({200, 40, 16}, {1.5, 1.5, 1});
  const std::vector<float> pixels = noise(detector.samples());
  for (const double radius : {250, 750, 10000}) {
    ct::Geometry geometry = ct::circular_geometry({.sid = 500, .sdd = 750}, 16, 360);
    geometry.cylinder_radius = radius;
    const ct::Projector projector(backend(), {}, geometry, detector, volume);
    EXPECT_LT(relative_l2(spread_by(projector, detector, pixels), walked_back(projector.part({0, 16}), pixels)), 2e-6)
        << radius;
  }
}

TEST(HostProjectors, FansTakeTheUprightViewsAndLeaveOnlyTheOthers) {
  const std::unique_ptr<Backend> backend = cpu::make_backend();
  const NamedScan scan = all_kinds_of_scan()[2];
  std::vector<float> voxels(scan.volume.samples()), pixels(scan.detector.samples());
  const ct::Projector projector(*backend, {}, scan.geometry, scan.detector, scan.volume);
  Projection task = projector.part({0, 8});
  task.input = voxels;
  task.output = pixels;
  cpu::KeptPages scratch;
  EXPECT_EQ(cpu::apply_by_fans(task, scratch), std::vector<int64_t>{2});
}

/// Joseph's sum from its definition: on each plane across the ray's main axis, every voxel counts by two tents.
double joseph_sum(const Grid& grid, std::span<const float> voxels, const Vec3& source, const Vec3& pixel) {
  Vec3 start, span;
  for (int axis = 0; axis < 3; ++axis) {
    start[axis] = (source - grid.origin)[axis] / grid.spacing[axis];
    span[axis] = (pixel - source)[axis] / grid.spacing[axis];
  }
  const int along = std::ranges::max({0, 1, 2}, {}, [&](int axis) { return std::abs(span[axis]); });
  double sum = 0;
  const int a = (along + 1) % 3, b = (along + 2) % 3;
  for (Size3 index{}; index[along] < grid.size[along]; ++index[along]) {
    const Vec3 crossing = start + (index[along] - start[along]) / span[along] * span;
    const auto tent = [&](int axis) { return std::max(0.0, 1 - std::abs(crossing[axis] - index[axis])); };
    for (index[a] = 0; index[a] < grid.size[a]; ++index[a]) {
      if (tent(a) == 0) continue;
      for (index[b] = 0; index[b] < grid.size[b]; ++index[b]) {
        sum += norm(pixel - source) / std::abs(span[along]) * tent(a) * tent(b) *
               voxels[(index[2] * grid.size[1] + index[1]) * grid.size[0] + index[0]];
      }
    }
  }
  return sum;
}

TEST_P(Projectors, ProjectsAsTheDefinitionDoesHoweverTheViewsAreBatched) {
  const Grid volume = centred_grid({9, 7, 8}, {4, 5, 6}), detector = centred_grid({13, 9, 5}, {7, 8, 1});
  const ct::Geometry geometry = ct::circular_geometry({.sid = 200, .sdd = 300, .offset_x = 11}, 5, 360);
  const std::vector<float> voxels = noise(volume.samples());
  std::vector<double> expected;
  for (int64_t at = 0; at < detector.samples(); ++at) {
    const int64_t view = at / 13 / 9, row = at / 13 % 9;
    const double angle = radians(72.0 * view);
    const Vec3 to_source{std::sin(angle), 0, std::cos(angle)}, across{std::cos(angle), 0, -std::sin(angle)};
    const Vec3 pixel = -100 * to_source + (7.0 * (at % 13 - 6) + 11) * across + Vec3{0, 8.0 * (row - 4), 0};
    expected.push_back(joseph_sum(volume, voxels, 200 * to_source, pixel));
  }
  const int64_t for_two_views = 4 * volume.samples() +
                                5 * (Projection::table_view_bytes + Projection::table_patch_bytes) +
                                int64_t{2} * 8 * 13 * 9;
  for (const Limits& limits : {Limits{}, Limits{{INT64_MAX, for_two_views}}}) {
    const ct::Projector projector(backend(), limits, geometry, detector, volume);
    EXPECT_EQ(projector.shrank_to_fit_device(), backend().is_gpu() && limits.memory.device == for_two_views);
    std::vector<float> pixels(expected.size()), back(voxels.size());
    projector.project({0, 5}, voxels, pixels);
    EXPECT_LT(relative_l2(pixels, expected), 1e-6);
    projector.backproject({0, 5}, pixels, back);
    EXPECT_NEAR(std::inner_product(back.begin(), back.end(), voxels.begin(), 0.0) /
                    std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0),
                1, 1e-5);
  }
}

void check_circle(const Grid& volume, const Grid& detector, const ct::RtkView& first) {
  const std::unique_ptr<Backend> backend = cpu::make_backend();
  const ct::Geometry geometry = ct::circular_geometry(first, 3, 360);
  const std::vector<float> voxels = noise(volume.samples());
  std::vector<double> expected;
  for (int64_t at = 0; at < detector.samples(); ++at) {
    const int64_t line = at / detector.size[0];
    const ct::RtkView& view = geometry.views[line / detector.size[1]].rtk();
    const Mat3 to_world = transposed(view.rotation());
    const Vec3 place = detector.position(to_vector({at % detector.size[0], line % detector.size[1], 0}));
    const Vec3 pixel = to_world * Vec3{place.x + view.offset_x, place.y + view.offset_y,
                                       view.parallel() ? -view.sid : view.sid - view.sdd};
    const Vec3 source =
        view.parallel() ? pixel + to_world * Vec3{0, 0, 1} : to_world * Vec3{view.source_x, view.source_y, view.sid};
    expected.push_back(joseph_sum(volume, voxels, source, pixel));
  }
  RC_PRE(std::ranges::max(expected) > 10);
  const ct::Projector projector(*backend, {}, geometry, detector, volume);
  check_on_host(projector, detector, expected);
}

Grid any_way_up(const Size3& size, const Vec3& spacing) {
  return centred_grid(size, spacing, {{{1, 0, 0}, {0, any_integer(0, 1) == 1 ? -1.0 : 1.0, 0}, {0, 0, 1}}});
}

TEST(HostProjectors, UprightViewsFollowTheDefinitionAtAnyPitchAndWithAnyVectors) {
  check_property(40, [] {
    const double slice = std::exp(any_real(-2, 2)), row = slice * std::exp(any_real(-3, 3));
    const Grid volume = centred_grid({any_integer(1, 6), any_integer(8, 70), any_integer(1, 6)}, {40, slice, 50});
    const Grid detector = any_way_up({any_integer(1, 9), any_integer(30, 90), 3}, {9, row, 1});
    check_circle(volume, detector,
                 {.gantry = any_real(0, 360), .sid = 9000, .sdd = 13000, .offset_y = slice * any_real(-3, 3)});
  });
}

TEST(HostProjectors, SoDoRolledAndTiltedViewsOfConeAndParallelBeams) {
  check_property(60, [] {
    const Grid volume =
        centred_grid({any_integer(1, 9), any_integer(8, 40), any_integer(1, 9)}, {2, any_real(1, 4), 2});
    const Grid detector = any_way_up({any_integer(1, 9), any_integer(1, 40), 3}, {3, std::exp(any_real(-1.5, 2.5)), 1});
    // On a diagonal the main axis changes within a column.
    const double gantry = any_integer(0, 1) == 1 ? any_real(44, 46) : any_real(0, 360);
    check_circle(volume, detector,
                 {.gantry = gantry,
                  .out_of_plane = any_integer(0, 1) * any_real(-15, 15),
                  .in_plane = any_real(-30, 30),
                  .sid = 300,
                  .sdd = any_integer(0, 3) == 0 ? 0.0 : 450.0,
                  .offset_y = any_real(-20, 20)});
  });
}

TEST(HostProjectors, SoDoViewsOfAnyPose) {
  check_property(40, [] {
    const Grid volume =
        centred_grid({any_integer(1, 19), any_integer(1, 19), any_integer(1, 19)}, {2, any_real(1, 4), 3});
    check_circle(volume, any_way_up({any_integer(1, 19), any_integer(1, 19), 3}, {3, any_real(1, 5), 1}),
                 {.gantry = any_real(0, 360),
                  .out_of_plane = any_real(0, 360),
                  .in_plane = any_real(0, 360),
                  .sid = 100,
                  .sdd = any_integer(0, 3) == 0 ? 0.0 : 150.0});
  });
}

TEST(RaySpacing, IsMeasuredInVoxelsAtTheVolumesMiddle) {
  const ct::Geometry cone = ct::circular_geometry({.sid = 200, .sdd = 400}, 4, 360);
  const Grid detector = centred_grid({9, 9, 4}, {4, 6, 1});
  const auto spacing = [&](const ct::Geometry& geometry, const Grid& pixels, const Vec3& voxel) {
    return ct::ray_spacing_in_voxels(geometry, pixels, centred_grid({5, 5, 5}, voxel));
  };
  EXPECT_NEAR(spacing(cone, detector, {1, 1, 1}), 3, 1e-9);
  EXPECT_NEAR(spacing(cone, detector, {1, 6, 1}), 2, 1e-9);
  EXPECT_NEAR(spacing(cone, centred_grid({9, 1, 4}, {4, 60, 1}), {1, 1, 1}), 2, 1e-9);
  EXPECT_NEAR(spacing(ct::circular_geometry({.sid = 200}, 4, 360), detector, {1, 1, 1}), 6, 1e-9);
}

}  // namespace
}  // namespace twinvox::test

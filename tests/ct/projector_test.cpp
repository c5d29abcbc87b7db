#include "ct/projector/projector.h"

#include <hwy/targets.h>

#include <numeric>
#include <random>

#include "core/affine.h"
#include "core/parallel.h"
#include "cpu/backend.h"
#include "cpu/ct/fan_projector.h"
#include "ct/projector/footprint_projector.h"
#include "ct/projector/projector_inputs.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

class Projectors : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(Projectors);

const ct::ProjectorChoice joseph_pair, footprint_pair{ct::RaySum::footprint, ct::Backprojection::footprint};

double dot_product(const std::vector<float>& one, const std::vector<float>& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0, std::plus(), std::multiplies<double>());
}

std::vector<float> projected_by(const ct::Projector& projector, const Grid& detector,
                                const std::vector<float>& voxels) {
  std::vector<float> pixels(detector.samples(), NAN);
  projector.project({0, detector.size[2]}, voxels, pixels);
  return pixels;
}

std::vector<float> spread_by(const ct::Projector& projector, const Grid& detector, const std::vector<float>& pixels) {
  std::vector<float> voxels(projector.volume().samples(), NAN);
  projector.backproject({0, detector.size[2]}, pixels, voxels);
  return voxels;
}

Vec3 centre_of(const Grid& grid, int64_t at) {
  return grid.position(
      to_vector({at % grid.size[0], at / grid.size[0] % grid.size[1], at / grid.size[0] / grid.size[1]}));
}

struct NamedScan {
  std::string name;
  ct::Geometry geometry;
  Grid detector, volume;
};

/// Every kind of orbit, detector and volume.
std::vector<NamedScan> all_kinds_of_scan() {
  constexpr int64_t views = 8;
  const Grid detector = centred_grid({21, 17, views}, {6, 7, 1}), volume = centred_grid({23, 19, 21}, {2.5, 3, 2.8});
  std::mt19937 random(1);
  const auto angle = [&] { return static_cast<double>(random() % 3600) / 10; };
  const auto orbit = [](const std::function<void(ct::RtkView&)>& change, double radius = 0) {
    ct::Geometry geometry = ct::circular_geometry({.sid = 200, .sdd = 300, .offset_x = 4}, views, 360);
    geometry.change_parameters(change);
    geometry.cylinder_radius = radius;
    return geometry;
  };
  const auto circle = [](ct::RtkView& /*view*/) {};
  const auto helix = [](ct::RtkView& view) { view.source_y = view.offset_y = (view.gantry - 150) / 3; };
  const auto robot = [&](ct::RtkView& view) { view.out_of_plane = angle(), view.in_plane = angle(); };
  const auto tilt = [](ct::RtkView& view) { view.out_of_plane = 30; };
  const Grid skewed = centred_grid({21, 17, views}, {6, 7, 1}, {{{1, 0.6, 0}, {0, 0.8, 0}, {0, 0, 1}}});
  const Grid tall = centred_grid({13, 60, views}, {9, 2, 1}), thin = centred_grid({23, 1, 21}, {2.5, 1, 2.8});
  return {
      {"circle", orbit(circle), detector, volume},
      {"circle of many rows", orbit(circle), tall, volume},
      {"one rolled view", orbit([](auto& view) { view.in_plane = view.gantry == 90 ? 3 : 0; }), tall, volume},
      {"rolled", orbit([](auto& view) { view.in_plane = 1; }), detector, volume},
      {"parallel", orbit([](auto& view) { view.sdd = 0; }), detector, volume},
      {"helix", orbit(helix), centred_grid({21, 4, views}, {6, 7, 1}), volume},
      {"helix of many rows", orbit(helix), centred_grid({21, 50, views}, {6, 0.7, 1}), volume},
      {"laminography", orbit(tilt), detector, volume},
      {"two circles", orbit([](auto& view) {
         if (view.gantry > 100) view.out_of_plane = std::exchange(view.gantry, 0);
       }),
       detector, volume},
      {"robot", orbit(robot), detector, volume},
      {"parallel robot", orbit([&](auto& view) { robot(view), view.sdd = 0; }), detector, volume},
      {"long pixels", orbit(robot), tall, volume},
      {"cylinder", orbit(helix, 300), tall, volume},
      {"tilted cylinder", orbit(robot, 170), skewed, volume},
      {"skewed pixels", orbit(tilt), skewed, volume},
      {"oblique volume", orbit(tilt), detector,
       centred_grid({13, 9, 11}, {4, 9, 2}, {{{0.6, -0.8, 0}, {0, 0, 1}, {0.8, 0.6, 0}}})},
      {"turned volume", orbit(circle), tall,
       centred_grid({13, 9, 11}, {4, 17, 6}, {{{0.6, 0, -0.8}, {0, -1, 0}, {0.8, 0, 0.6}}})},
      {"source in the volume", orbit([&](auto& view) { robot(view), view.sid = 20, view.sdd = 60; }), detector, volume},
      {"one row and one slice", orbit(circle), centred_grid({21, 1, views}, {6, 7, 1}), thin},
      {"one slice", orbit(tilt), detector, thin},
      {"one column", orbit(robot), centred_grid({1, 17, views}, {6, 7, 1}), volume},
  };
}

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

TEST(HostProjectors, APlaneTooLargeForOneCopyIsTakenInBands) {
  const std::unique_ptr<Backend> backend = cpu::make_backend();
  const Grid volume = centred_grid({2100, 1, 2100}, {1, 1, 1}), detector = centred_grid({40, 40, 1}, {60, 60, 1});
  const ct::Projector projector(*backend, {},
                                ct::circular_geometry({.out_of_plane = 90, .in_plane = 20, .sid = 9000}, 1, 360),
                                detector, volume, footprint_pair);
  const std::vector<float> ones(volume.samples(), 1.0F), pixels = projected_by(projector, detector, ones);
  // The detector misses the volume's corners, and so does the transpose.
  const std::vector<float> seen = spread_by(projector, detector, std::vector(pixels.size(), 1.0F));
  EXPECT_NEAR(std::accumulate(pixels.begin(), pixels.end(), 0.0) / std::accumulate(seen.begin(), seen.end(), 0.0), 1,
              1e-5);
  for (const int64_t line : {0, 1997, 1998, 2099}) EXPECT_NEAR(seen[line * 2100 + 1050] * 3600, 1, 1e-3) << line;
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
  const int64_t for_two_views = Projection::device_voxel_bytes * volume.samples() +
                                2 * (int64_t{4} * 13 * 9 + Projection{.stack = detector.size}.table_bytes_per_view());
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

/// With vectors of any width, it makes the expected views of noise, and has its transpose.
template <typename Expected>
void check_on_host(const ct::Projector& projector, const Grid& detector, const std::vector<Expected>& expected) {
  const std::vector<float> voxels = noise(projector.volume().samples()), pixels = noise(detector.samples(), 2);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SSSE3) continue;
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<float> projected = projected_by(projector, detector, voxels);
    const std::vector<float> back = spread_by(projector, detector, pixels);
    hwy::SetSupportedTargetsForTest(0);
    RC_ASSERT(relative_l2(projected, expected) < 1e-5);
    RC_ASSERT(std::abs(dot_product(back, voxels) / dot_product(projected, pixels) - 1) < 1e-5);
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

/// The steps themselves, which the CPU otherwise leaves aside.
std::vector<float> by_footprint_steps(Backend& backend, Projection task, bool transposed,
                                      const std::vector<float>& input) {
  std::vector<float> output(transposed ? task.frame.size[0] * task.frame.size[1] * task.frame.size[2]
                                       : task.stack[0] * task.stack[1] * task.stack[2]);
  task.transposed = transposed;
  task.input = input;
  task.output = output;
  ct::FootprintProjector::apply(backend.loops("project"), task);
  return output;
}

TEST_P(Projectors, FootprintStepsAndTheCpusKernelsAgreeOnEveryKindOfScan) {
  for (const auto& [name, geometry, detector, volume] : all_kinds_of_scan()) {
    const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
    const ct::Projector on_host(backend_named("cpu"), {}, geometry, detector, volume, footprint_pair);
    const Projection scan = on_host.part({0, detector.size[2]});
    EXPECT_LT(relative_l2(by_footprint_steps(backend(), scan, false, x), projected_by(on_host, detector, x)), 1e-5)
        << name;
    EXPECT_LT(relative_l2(by_footprint_steps(backend(), scan, true, y), spread_by(on_host, detector, y)), 1e-5) << name;
  }
}

TEST_P(Projectors, FootprintStepsMissNoBeamWhateverThePoseAndTheSizes) {
  check_property(120, [] {
    const auto size = [] { return std::exp(any_real(-1, 1.5)); };
    const Grid volume =
        centred_grid({any_integer(1, 12), any_integer(1, 12), any_integer(1, 12)}, {size(), size(), size()});
    const double skew = any_integer(0, 1) * any_real(-0.8, 0.8), sid = std::exp(any_real(1, 6));
    const Grid detector = centred_grid({any_integer(1, 14), any_integer(1, 14), 3}, {2 * size(), 2 * size(), 1},
                                       {{{1, std::sin(skew), 0}, {0, std::cos(skew), 0}, {0, 0, 1}}});
    ct::Geometry geometry = ct::circular_geometry({.gantry = any_real(0, 360),
                                                   .out_of_plane = any_real(0, 360),
                                                   .in_plane = any_real(0, 360),
                                                   .sid = sid,
                                                   .sdd = any_integer(0, 3) == 0 ? 0 : 2 * sid},
                                                  3, 360);
    geometry.cylinder_radius = any_integer(0, 2) == 0 ? sid * any_real(0.5, 3) : 0;
    const ct::Projector on_host(backend_named("cpu"), {}, geometry, detector, volume, footprint_pair);
    const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
    const std::vector<float> ax = by_footprint_steps(backend(), on_host.part({0, 3}), false, x);
    RC_PRE(std::ranges::max(ax) > 0.1);
    const std::vector<float> aty = by_footprint_steps(backend(), on_host.part({0, 3}), true, y);
    RC_ASSERT(std::abs(dot_product(x, aty) / dot_product(ax, y) - 1) < 1e-5);
    check_on_host(on_host, detector, ax);
  });
}

TEST_P(Projectors, FootprintsOfParallelBeamsAreTheOverlapsOfBoxes) {
  const Grid volume = centred_grid({17, 15, 16}, {1, 1.2, 1}), detector = centred_grid({9, 7, 5}, {2.7, 3.1, 1});
  const std::vector<float> voxels = noise(volume.samples());
  const auto overlap = [](double apart, double one, double other) {
    return std::max(0.0, std::min(apart + one / 2, other / 2) - std::max(apart - one / 2, -other / 2));
  };
  std::vector<double> expected(detector.samples());
  for (int64_t pixel = 0; pixel < detector.samples(); ++pixel) {
    const int64_t view = pixel / 9 / 7;
    const double cosine = std::cos(radians(72.0 * view)), sine = std::sin(radians(72.0 * view));
    const double shadow = std::max(std::abs(cosine), std::abs(sine));  // Of a voxel that is flattened onto its plane.
    const Vec3 place = centre_of(detector, pixel);
    for (int64_t at = 0; at < volume.samples(); ++at) {
      const Vec3 point = centre_of(volume, at);
      expected[pixel] += voxels[at] / shadow * overlap(cosine * point.x - sine * point.z - place.x, shadow, 2.7) / 2.7 *
                         overlap(point.y - place.y, 1.2, 3.1) / 3.1;
    }
  }
  const ct::Projector projector(backend(), {}, ct::circular_geometry({.sid = 200}, 5, 360), detector, volume,
                                footprint_pair);
  EXPECT_LT(relative_l2(projected_by(projector, detector, voxels), expected), 1e-6);
}

TEST_P(Projectors, FootprintsAverageTheLineIntegralsOfASmoothBodyOverEachPixel) {
  constexpr double deviation = 5.5;
  constexpr int side = 5;
  const Vec3 centre{2, -1, 1.5};
  const Grid volume = centred_grid({50, 42, 46}, {1, 1.2, 1.1});
  std::vector<float> voxels(volume.samples());
  for (int64_t at = 0; at < volume.samples(); ++at)
    voxels[at] = static_cast<float>(std::exp(-std::pow(norm(centre_of(volume, at) - centre) / deviation, 2) / 2));
  for (const NamedScan& scan : all_kinds_of_scan()) {
    const Grid& detector = scan.detector;
    if (scan.name == "source in the volume" || detector.size[0] == 1 || detector.size[1] == 1) continue;
    std::vector<double> expected;
    for (int64_t at = 0; at < detector.samples(); ++at) {
      const int64_t line = at / detector.size[0];
      const ViewRays rays = ct::rays_of(scan.geometry, line / detector.size[1], detector);
      double sum = 0;
      for (int across = -side / 2; across <= side / 2; ++across) {
        for (int down = -side / 2; down <= side / 2; ++down) {
          const Ray ray =
              rays.through(at % detector.size[0] + 1.0 * across / side, line % detector.size[1] + 1.0 * down / side);
          sum += std::exp(-std::pow(norm(cross(centre - ray.origin, ray.direction)) / deviation, 2) / 2);
        }
      }
      expected.push_back(std::sqrt(2 * pi) * deviation * sum / (side * side));
    }
    const ct::Projector projector(backend(), {}, scan.geometry, detector, volume, footprint_pair);
    // The pixels are about as wide as the body, and a rolled one's footprint has its area but not its shape.
    EXPECT_LT(relative_l2(projected_by(projector, detector, voxels), expected), 0.04) << scan.name;
  }
}

TEST_P(Projectors, FootprintsOfAnyPoseGiveEachVoxelItsVolumeWhereJosephsRaysLeaveHoles) {
  const Grid volume = centred_grid({12, 11, 13}, {1, 1.2, 0.9});
  check_property(40, [&] {
    const Grid detector = centred_grid({30, 30, 1}, {any_real(3.5, 5), any_real(1.5, 9), 1});
    const ct::Geometry geometry = ct::circular_geometry(
        {.gantry = any_real(0, 360), .out_of_plane = any_real(0, 360), .in_plane = any_real(0, 360), .sid = 200}, 1,
        360);
    const std::vector<float> areas(detector.samples(), static_cast<float>(detector.spacing.x * detector.spacing.y));
    const auto error_of = [&](const ct::ProjectorChoice& pair) {
      return relative_l2(spread_by({backend(), {}, geometry, detector, volume, pair}, detector, areas),
                         std::vector(volume.samples(), 1.2 * 0.9));
    };
    RC_ASSERT(error_of(footprint_pair) < 1e-5);
    RC_ASSERT(error_of(joseph_pair) > 0.2);
  });
}

TEST_P(Projectors, FootprintsOfOneRowDoNotOverhangOneSlice) {
  const Grid volume = centred_grid({20, 1, 20}, {1, 1, 1}), detector = centred_grid({3, 1, 1}, {4, 4, 1});
  const ct::Projector projector(backend(), {}, ct::circular_geometry({.sid = 900, .sdd = 1000}, 1, 360), detector,
                                volume, footprint_pair);
  EXPECT_NEAR(projected_by(projector, detector, std::vector(400, 1.0F))[1], 20, 1e-4);
}

TEST_P(Projectors, SlabsWithinTheMemoryAddUpToTheWhole) {
  constexpr ct::DeviceCost cost{12, 4, 100};
  for (const auto& [name, geometry, detector, volume] : all_kinds_of_scan()) {
    const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
    const int64_t bytes =
        4 * cost.voxel * volume.size[0] * volume.size[2] + 3 * detector.size[0] * detector.size[1] * cost.pixel;
    for (const ct::ProjectorChoice& pair : {joseph_pair, footprint_pair}) {
      const ct::Projector whole(backend(), {}, geometry, detector, volume, pair);
      Projection task = whole.part({0, detector.size[2]});
      const ct::DeviceParts parts(task, cost, {{INT64_MAX, bytes}});
      int64_t pixels = 0, slices = 0;
      const auto on_backend = [&](const Projection& part) {
        const int64_t own = part.stack[0] * part.stack[1] * part.stack[2];
        const int64_t voxels = std::ssize(part.input) + std::ssize(part.output) - own;
        EXPECT_LE(cost.voxel * voxels + cost.pixel * own + cost.view * part.stack[2], bytes);
        pixels += own, slices = std::max(slices, part.frame.size[1]);
        if (pair.forward == ct::RaySum::joseph) return backend().ct().apply(part);
        ct::FootprintProjector::apply(backend().loops("project"), part);
      };
      std::vector<float> ax(y.size(), NAN), aty(x.size());
      task.input = x, task.output = ax;
      parts.apply(task, on_backend);
      EXPECT_LT(relative_l2(ax, projected_by(whole, detector, x)), 1e-5) << name;
      // A slab takes only a band of the rows, and on a helix only some of the views.
      if (name == "circle of many rows" || name == "helix" || name == "cylinder") {
        EXPECT_LT(pixels, 0.5 * detector.samples() * divide_up(volume.size[1], slices)) << name;
      }
      task.transposed = true, task.input = y, task.output = aty;
      parts.apply(task, on_backend);
      EXPECT_LT(relative_l2(aty, spread_by(whole, detector, y)), 1e-5) << name;
    }
  }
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

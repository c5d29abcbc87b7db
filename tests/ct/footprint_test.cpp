#include "cpu/backend.h"
#include "ct/projector/footprint_projector.h"
#include "tests/ct/projectors.h"

namespace twinvox::test {
namespace {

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

}  // namespace
}  // namespace twinvox::test

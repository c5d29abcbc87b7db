#include "ct/fdk/reconstruct.h"

#include <hwy/targets.h>

#include <mutex>

#include "core/parallel.h"
#include "core/text.h"
#include "cpu/backend.h"
#include "ct/phantom/phantom.h"
#include "tests/reference/fdk.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

constexpr double on_phantom = 1e-5, on_noise = 1e-4;
const ct::RtkView upright{.gantry = 3, .sid = 500, .sdd = 750};

struct Scan {
  const char* name = "";
  ct::RtkView view = upright;
  Grid detector = centred_grid({67, 101, 9}, {1.5, 1.5, 1});
  Grid volume = centred_grid({37, 83, 21}, {1, 1, 1});
  double arc = 360;
  ct::RampOptions ramp;

  ct::Geometry geometry() const { return ct::circular_geometry(view, detector.size[2], arc); }
  ct::FdkProblem problem() const {
    Findings ignored;
    return {geometry(), detector, volume, {{.displaced = ct::DisplacedWeights::basic}, ramp}, ignored};
  }
  reference::Fdk reference(const std::vector<float>& pixels) const {
    return {geometry(), detector, pixels, {ramp.pad, ramp.hann, ramp.hann_y}};
  }
  std::vector<float> reconstruct(Backend& backend, const std::vector<float>& pixels, const Limits& limits = {},
                                 const ct::PlanWishes& wishes = {}) const {
    return ct::reconstruct(problem(), ArraySource(detector, pixels), backend, limits, wishes);
  }
  double error_on_noise(Backend& backend) const {
    const std::vector<float> pixels = noise(detector.samples());
    return relative_l2(reconstruct(backend, pixels), reference(pixels).volume(volume));
  }
};

Grid voxels_of(double size) { return centred_grid({19, 43, 17}, {size, size, size}); }

// Between them these reach every tile shape and sampling path of both backends.
std::vector<Scan> scans() {
  const Grid wide = centred_grid({260, 220, 3}, {1.5, 1.5, 1});
  const ct::RtkView rolled{.in_plane = 1, .sid = 500, .sdd = 750},
      tilted{.out_of_plane = 4, .in_plane = 2, .sid = 500, .sdd = 750};
  std::vector<Scan> all{
      {.name = "a pixel for each voxel"},
      {.name = "displaced", .view = {.sid = 500, .sdd = 750, .offset_x = 30, .offset_y = -4}},
      {.name = "displaced the other way", .view = {.sid = 500, .sdd = 750, .offset_x = -30}, .arc = -360},
      {.name = "source offsets", .view = {.sid = 500, .sdd = 750, .source_x = 9, .source_y = -7, .offset_x = -5}},
      {.name = "short scan", .detector = centred_grid({67, 101, 20}, {1.5, 1.5, 1}), .arc = 230},
      {.name = "parallel", .view = {.sid = 500}},
      {.name = "negative distances", .view = {.sid = -500, .sdd = -750, .offset_x = 30}},
      {.name = "upside down", .view = {.in_plane = 180, .sid = 500, .sdd = 750}},
      {.name = "steeply rolled", .view = {.in_plane = 10, .sid = 500, .sdd = 750}},
      {.name = "displaced and rolled", .view = {.in_plane = -4, .sid = 500, .sdd = 750, .offset_x = 25}},
      {.name = "source far along the axis", .view = {.sid = 500, .sdd = 750, .source_y = 40, .offset_y = 20}},
      {.name = "windows", .ramp = {.hann = 0.7, .hann_y = 0.8}},
      {.name = "padded", .view = {.sid = 500, .sdd = 750, .offset_x = 30}, .ramp = {.pad = 0.3}},
      {.name = "padded past the transform", .ramp = {.pad = 1}},
      {.name = "padded by one pixel", .ramp = {.pad = 0.02}},
      {.name = "one row",
       .detector = centred_grid({67, 1, 9}, {1.5, 1.5, 1}),
       .volume = centred_grid({41, 1, 39}, {1, 1, 1})},
      {.name = "larger than the detector sees", .volume = centred_grid({70, 70, 70}, {2, 2, 2})},
      {.name = "axis along z", .volume = centred_grid({21, 23, 70}, {1, 1, 1}, {{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}})},
      {.name = "axis along x", .volume = centred_grid({70, 23, 21}, {1, 1, 1}, {{{0, -1, 0}, {1, 0, 0}, {0, 0, 1}}})},
      {.name = "oblique",
       .volume = centred_grid({21, 50, 23}, {1, 1.1, 1.2},
                              ct::RtkView{.gantry = 20, .out_of_plane = 15, .in_plane = 10}.rotation())},
      {.name = "steeply oblique",
       .volume = centred_grid({21, 50, 23}, {1, 1, 1}, ct::RtkView{.in_plane = 30}.rotation())},
      {.name = "several batches",
       .detector = centred_grid({24, 20, 300}, {1.5, 1.5, 1}),
       .volume = centred_grid({9, 11, 10}, {1, 1, 1})},
  };
  for (const double size : {0.3, 0.75, 1.0, 1.25, 2.0, 3.5, 5.0, 14.0}) {
    for (const ct::RtkView& view : {upright, rolled, tilted})
      all.push_back({"voxel sizes", view, wide, voxels_of(size)});
  }
  // The CPU has another kernel for a few slices. These lie where the rows of a line of voxels differ most.
  for (const double size : {0.3, 1.0, 2.5, 6.0}) {
    for (const ct::RtkView& view : {upright, tilted}) {
      Grid slices = centred_grid({70, 2, 35}, {size, 3, size});
      slices.origin.y += 100;
      all.push_back({"few slices", view, wide, slices});
    }
  }
  return all;
}

class Fdk : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(Fdk);

TEST_P(Fdk, MatchesTheReferenceOnNoise) {
  for (const Scan& scan : scans()) {
    EXPECT_LE(scan.error_on_noise(backend()), on_noise / 2)
        << scan.name << ", voxel " << scan.volume.spacing.x << ", roll " << scan.view.in_plane;
  }
}

TEST_P(Fdk, MatchesTheReferenceWithEveryWindow) {
  using enum ct::WindowShape;
  const std::vector<std::pair<ct::WindowShape, double (*)(double)>> windows{
      {ramp, [](double x) { return x < 1 ? 1.0 : 0; }},
      {shepp_logan, [](double x) { return x < 1 ? std::sph_bessel(0, pi * x / 2) : 0; }},
      {cosine, [](double x) { return x < 1 ? std::sin(pi * (1 - x) / 2) : 0; }},
      {hamming, [](double x) { return x < 1 ? 0.08 + 0.92 * std::pow(std::cos(pi * x / 2), 2) : 0; }},
      {hann, nullptr},
      {parzen, [](double x) { return 2 * std::pow(std::max(1 - x, 0.0), 3) - std::pow(std::max(1 - 2 * x, 0.0), 3); }},
      {butterworth, [](double x) { return 1 / (1 + x * x * x * x); }}};
  for (const auto& [shape, gain] : windows) {
    const Scan scan{.detector = centred_grid({67, 8, 5}, {1.5, 1.5, 1}),
                    .volume = centred_grid({37, 3, 21}, {1, 1, 1}),
                    .ramp = {.window = {shape, 0.7}}};
    const std::vector<float> pixels = noise(scan.detector.samples());
    const reference::Fdk expected(scan.geometry(), scan.detector, pixels, {.hann = 0.7, .window = gain});
    EXPECT_LE(relative_l2(scan.reconstruct(backend(), pixels), expected.volume(scan.volume)), on_noise / 2)
        << ct::window_names[static_cast<int>(shape)];
  }
}

TEST(CpuFdk, MatchesTheReferenceWithEveryInstructionSet) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SSSE3) continue;
    hwy::SetSupportedTargetsForTest(target);
    for (const Scan& scan : scans()) {
      EXPECT_LE(scan.error_on_noise(*cpu::make_backend()), on_noise / 2)
          << hwy::TargetName(target) << ": " << scan.name;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(Fdk, MatchesTheReferenceInAnyGeometry) {
  check_property(40, [] {
    const double tilt = any_integer(0, 1) * 5;
    const Scan scan{.view = {any_real(0, 360), any_real(-tilt, tilt), any_real(-tilt, tilt), any_real(200, 600),
                             any_real(600, 900), any_real(-3, 3), any_real(-3, 3), any_real(-10, 10), any_real(-5, 5)},
                    .detector = centred_grid({any_integer(30, 90), any_integer(20, 90), any_integer(3, 8)},
                                             {any_real(1.5, 3), any_real(0.7, 3), 1}),
                    .volume = centred_grid({any_integer(2, 40), any_integer(1, 90), any_integer(2, 40)},
                                           {any_real(0.3, 3), any_real(0.3, 3), any_real(0.3, 3)})};
    RC_ASSERT(scan.error_on_noise(backend()) <= on_noise / 2);
  });
}

TEST_P(Fdk, MatchesTheReferenceAndTheCpuOnThePhantom) {
  const Scan scan{.view = {.sid = 600, .sdd = 1200, .offset_x = 120},
                  .detector = centred_grid({128, 128, 90}, {4, 4, 1}),
                  .volume = centred_grid({48, 64, 48}, {5, 4, 5})};
  std::vector<float> pixels(scan.detector.samples());
  ct::project(backend(), ct::shepp_logan({128, 128, 128}), scan.geometry(), scan.detector, {0, 90}, pixels);
  const std::vector<float> volume = scan.reconstruct(backend(), pixels);
  EXPECT_LE(relative_l2(volume, scan.reference(pixels).volume(scan.volume)), on_phantom / 2);
  EXPECT_LE(relative_l2(volume, scan.reconstruct(backend_named("cpu"), pixels)), on_phantom);
}

TEST_P(Fdk, StaysFiniteWhereTheVolumeSwallowsTheSource) {
  for (const double tilt : {0, 5}) {
    const Scan scan{.view = {.out_of_plane = tilt, .sid = 41.3, .sdd = 100},
                    .volume = centred_grid({30, 12, 30}, {4, 4, 4})};
    EXPECT_LE(scan.error_on_noise(backend()), on_noise);
  }
}

TEST_P(Fdk, DependsOnThePlanOnlyByRounding) {
  const Scan scan{.detector = centred_grid({67, 300, 9}, {1.5, 0.4, 1}), .ramp = {.hann_y = 0.9}};
  const std::vector<float> pixels = noise(scan.detector.samples()), whole = scan.reconstruct(backend(), pixels);
  for (const ct::PlanWishes wishes : {ct::PlanWishes{2, 4}, {7, 1}, {83, 2}}) {
    EXPECT_LE(relative_l2(scan.reconstruct(backend(), pixels, {}, wishes), whole), on_noise / 2) << wishes.least_slabs;
  }
}

TEST_P(Fdk, DoesNotDependOnTheThreadCount) {
  const Scan scan;
  const std::vector<float> pixels = noise(scan.detector.samples());
  const int threads = thread_count();
  set_thread_count(1);
  const std::vector<float> alone = scan.reconstruct(backend(), pixels);
  set_thread_count(5);
  EXPECT_EQ(scan.reconstruct(backend(), pixels), alone);
  set_thread_count(threads);
}

TEST_P(Fdk, PlansFitAnyLimitAndCoverEverySlice) {
  const Scan scan{.view = {.sid = 1000, .sdd = 1500},
                  .detector = centred_grid({1024, 1024, 64}, {0.4, 0.4, 1}),
                  .volume = centred_grid({1264, 1356, 1356}, {0.2, 0.2, 0.2})};
  const ct::FdkProblem problem = scan.problem();
  check_property(30, [&] {
    const Limits limits{{any_integer(20, 4000) * mebibyte, any_integer(20, 4000) * mebibyte}, any_integer(0, 1) == 1};
    const ct::FdkPlan plan = ct::plan_fdk(problem, ArraySource(scan.detector, {}), {0, 1356}, backend(), limits, {});
    RC_ASSERT(plan.memory.host <= limits.memory.host && plan.memory.device <= limits.memory.device);
    RangeSet covered;
    for (const Range slab : plan.slabs) covered.add(slab);
    RC_ASSERT(covered.count() == 1356);
  });
}

TEST_P(Fdk, GivesItsMemoryBack) {
  if (!backend().is_gpu()) GTEST_SKIP() << "only a GPU counts its memory";
  const Scan scan{.volume = centred_grid({200, 200, 200}, {0.3, 0.3, 0.3})};
  const std::vector<float> pixels = noise(scan.detector.samples());
  scan.reconstruct(backend(), pixels);
  const int64_t free = backend().free_device_bytes(), peak = backend().peak_device_bytes();
  for (int again = 0; again < 5; ++again) scan.reconstruct(backend(), pixels);
  EXPECT_GE(backend().free_device_bytes(), free);
  EXPECT_EQ(backend().peak_device_bytes(), peak);
}

TEST_P(Fdk, Takes20000Views) {
  const Scan scan{.detector = centred_grid({16, 4, 20000}, {1.5, 1.5, 1}),
                  .volume = centred_grid({9, 3, 9}, {1, 1, 1})};
  EXPECT_LE(scan.error_on_noise(backend()), on_noise);
}

TEST_P(Fdk, TakesRowsOf8192Pixels) {
  for (const double offset : {0, 100}) {
    const Scan scan{.view = {.sid = 500, .sdd = 750, .offset_x = offset},
                    .detector = centred_grid({8192, 2, 3}, {0.05, 0.05, 1}),
                    .volume = centred_grid({8192, 1, 5}, {0.04, 0.04, 0.04})};
    EXPECT_LE(scan.error_on_noise(backend()), on_noise);
  }
}

// The GPU gets the volume as a single slab of 32 GiB if it has room, so that offsets in its kernels pass 2³³.
TEST_P(Fdk, TakesMoreThan2To32Voxels) {
  if (!backend().is_gpu() && std::getenv("TWINVOX_LARGE_TESTS") == nullptr)
    GTEST_SKIP() << "slow on a CPU; set TWINVOX_LARGE_TESTS";
  const int64_t side = backend().is_gpu() ? 2050 : 1630;
  const Scan scan{.detector = centred_grid({300, 300, 3}, {1.5, 1.5, 1}),
                  .volume = centred_grid({side, side, side}, {0.1, 0.1, 0.1})};
  const std::vector<float> pixels = noise(scan.detector.samples());
  const ct::FdkProblem problem = scan.problem();
  const ArraySource views(scan.detector, pixels);
  ct::FdkPlan plan =
      ct::plan_fdk(problem, views, {0, side}, backend(), {{2 * gibibyte, backend().free_device_bytes() / 2}}, {});
  if (backend().free_device_bytes() > 5 * scan.volume.samples())
    plan = {{{0, side}}, {scan.volume.samples(), 1, 3, 300, 300, thread_count()}};

  const reference::Fdk reference = scan.reference(pixels);
  std::mutex mutex;
  std::vector<float> found;
  std::vector<double> expected;
  int64_t delivered = 0;
  const auto sample_last = [&](const Box& box, int64_t offset, std::span<const float> voxels) {
    const int64_t last = offset + std::ssize(voxels), at = runs_of(scan.volume.size, box, {last - 1, last})[0].in_grid;
    const std::scoped_lock lock(mutex);
    delivered += std::ssize(voxels);
    found.push_back(voxels.back());
    expected.push_back(reference.at(scan.volume.position(to_vector({at % side, at / side % side, at / side / side}))));
  };
  Monitor silent;
  ct::reconstruct(problem, views, plan, backend(), sample_last, silent);
  EXPECT_EQ(delivered, scan.volume.samples());
  EXPECT_LE(relative_l2(found, expected), on_noise);
}

}  // namespace
}  // namespace twinvox::test

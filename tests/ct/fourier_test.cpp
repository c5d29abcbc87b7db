#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <complex>
#include <numeric>

#include "core/parallel.h"
#include "core/text.h"
#include "cpu/backend.h"
#include "ct/fdk/reconstruct.h"
#include "ct/phantom/phantom.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

struct ParallelScan {
  const char* name = "";
  ct::RtkView view{.gantry = 3, .sid = 500};
  Grid detector = centred_grid({67, 23, 30}, {1, 1, 1});
  Grid volume = centred_grid({50, 19, 61}, {1, 1, 1});
  double arc = 180;
  ct::RampOptions ramp;
  double jitter = 0;  ///< Of each view's angle in degrees, and of its offsets.

  ct::Geometry geometry() const {
    ct::Geometry all = ct::circular_geometry(view, detector.size[2], arc);
    const std::vector<float> shifts = noise(3 * detector.size[2]);
    for (size_t index = 0; index < all.views.size(); ++index) {
      ct::RtkView moved = all.views[index].rtk();
      moved.gantry += jitter * shifts[3 * index];
      moved.offset_x += jitter * shifts[3 * index + 1];
      moved.offset_y += jitter * shifts[3 * index + 2];
      all.views[index] = ct::View(moved);
    }
    return all;
  }
  ct::FdkProblem problem(ct::FdkMethod method = ct::FdkMethod::fourier) const {
    Findings ignored;
    return {geometry(), detector, volume, {{.displaced = ct::DisplacedWeights::basic}, ramp, false, method}, ignored};
  }
  std::vector<float> reconstruct(Backend& backend, const std::vector<float>& pixels, const Limits& limits = {},
                                 const ct::PlanWishes& wishes = {}) const {
    return ct::reconstruct(problem(), ArraySource(detector, pixels), backend, limits, wishes);
  }
  std::vector<float> directly(Backend& backend, const std::vector<float>& pixels) const {
    return ct::reconstruct(problem(ct::FdkMethod::direct), ArraySource(detector, pixels), backend);
  }
};

/// The sums that gridding approximates, term by term, for every 61st voxel. The views must be evenly spread, and the
/// volume must need all of their columns.
double error_of_gridding(const ParallelScan& scan, Backend& backend) {
  const std::vector<float> pixels = noise(scan.detector.samples()), volume = scan.reconstruct(backend, pixels);
  const auto [columns, rows, views] = scan.detector.size;
  const int period = scan.problem().circle()->gridding()->period, band = period * 3 / 4;
  const ct::Geometry geometry = scan.geometry();
  const auto ramp = [](int64_t lag) { return lag == 0 ? 0.25 : lag % 2 == 0 ? 0 : -1 / std::pow(pi * lag, 2); };
  std::vector<std::complex<double>> spectra(views * rows * (band + 1));
  for (int64_t line = 0; line < views * rows; ++line) {
    for (int64_t column = 0; column < columns; ++column) {
      double filtered = 0;
      for (int64_t other = 0; other < columns; ++other)
        filtered += ramp(column - other) * pixels[line * columns + other] / scan.detector.spacing.x;
      for (int k = 0; k <= band; ++k)
        spectra[line * (band + 1) + k] += filtered * std::polar(1.0, -2 * pi * k * column / period);
    }
  }
  std::vector<float> found;
  std::vector<double> expected;
  const Size3& size = scan.volume.size;
  for (int64_t at = 0; at < scan.volume.samples(); at += 61) {
    const Vec3 point = scan.volume.position(to_vector({at % size[0], at / size[0] % size[1], at / size[0] / size[1]}));
    double sum = 0;
    for (int64_t view = 0; view < views; ++view) {
      const PixelMap map = geometry.views[view].pixel_map(scan.detector);
      const double u = map.u(point), v = map.v(point), row = std::floor(v);
      const std::complex<double>* upper = &spectra[(view * rows + std::llround(row)) * (band + 1)];
      for (int k = 0; k <= band; ++k) {
        const double angle = pi * k / period, response = k == 0 ? 1 : 2 * std::pow(std::sin(angle) / angle, 2);
        const std::complex<double> between = upper[k] + (v - row) * (upper[band + 1 + k] - upper[k]);
        sum += response * (between * std::polar(1.0, 2 * angle * u)).real();
      }
    }
    found.push_back(volume[at]);
    expected.push_back(sum * pi / static_cast<double>(views * period));
  }
  return relative_l2(found, expected);
}

// The first grid is only 1.52 times its slice, which is the least accurate case. The second's lines wrap four times.
const ParallelScan wide_slices[] = {
    {.detector = centred_grid({40, 21, 7}, {1, 1, 1}), .volume = centred_grid({42, 18, 21}, {1, 1, 2})},
    {.detector = centred_grid({90, 9, 5}, {0.5, 1, 1}), .volume = centred_grid({31, 5, 32}, {2.5, 1.3, 2})}};

std::vector<ParallelScan> parallel_scans() {
  return {
      {.name = "half turn"},
      {.name = "full turn, backwards", .arc = -360},
      {.name = "uneven and shaking", .jitter = 1},
      {.name = "offset scan", .view = {.sid = 500, .offset_x = 20}, .arc = 360},
      {.name = "offset and rolled", .view = {.in_plane = -2, .sid = 500, .offset_x = -20}, .arc = 360},
      {.name = "rolled", .view = {.in_plane = 3, .sid = 500}},
      {.name = "upside down", .view = {.in_plane = 180, .sid = 500}},
      {.name = "windows and padding", .ramp = {0.3, 0.9, 0.8}},
      {.name = "fine voxels", .volume = centred_grid({50, 35, 40}, {0.3, 0.4, 0.5})},
      {.name = "coarse voxels, past the detector", .volume = centred_grid({30, 13, 31}, {4, 3, 4})},
      {.name = "off the axis", .volume = part_of(centred_grid({60, 9, 60}, {1, 1, 1}), {{{33, 55}, {0, 9}, {5, 30}}})},
      {.name = "one slice", .volume = centred_grid({50, 1, 50}, {1, 1, 1})},
      {.name = "one plane along the axis", .volume = centred_grid({1, 19, 50}, {1, 1, 1})},
      {.name = "axis along z", .volume = centred_grid({41, 43, 19}, {1, 1, 1}, {{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}})},
      {.name = "axis along x", .volume = centred_grid({19, 43, 41}, {1, 1, 1}, {{{0, -1, 0}, {1, 0, 0}, {0, 0, 1}}})},
      {.name = "turned about the axis", .volume = centred_grid({40, 5, 30}, {1, 1, 1}, ct::axis_rotation(1, 25))},
      {.name = "several batches",
       .detector = centred_grid({30, 5, 300}, {2, 2, 1}),
       .volume = centred_grid({25, 3, 25}, {2, 2, 2})},
  };
}

class Fourier : public OnBackend {
 protected:
  /// The frequencies that the method leaves out make 9% of white noise.
  static void expect_near_direct(const ParallelScan& scan) {
    const std::vector<float> pixels = noise(scan.detector.samples()), volume = scan.reconstruct(backend(), pixels);
    EXPECT_LE(relative_l2(volume, scan.directly(backend(), pixels)), 0.12) << scan.name;
    EXPECT_LE(relative_l2(volume, scan.reconstruct(backend_named("cpu"), pixels, {},
                                                   {std::min<int64_t>(3, scan.problem().slices()), 7})),
              2e-5)
        << scan.name;
  }
};
TWINVOX_ON_BOTH_BACKENDS(Fourier);

TEST_P(Fourier, MatchesItsSumsInDoublePrecision) {
  for (const ParallelScan& scan : wide_slices) EXPECT_LE(error_of_gridding(scan, backend()), 3e-4);
}

TEST(CpuFourier, IsTheSameWithEveryInstructionSet) {
  const ParallelScan scan;
  const std::vector<float> pixels = noise(scan.detector.samples()),
                           best = scan.reconstruct(*cpu::make_backend(), pixels);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SSSE3) continue;
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_LE(relative_l2(scan.reconstruct(*cpu::make_backend(), pixels), best), 2e-5) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(Fourier, FollowsTheDirectMethodWhateverThePlanAndBackend) {
  for (const ParallelScan& scan : parallel_scans()) expect_near_direct(scan);
}

TEST_P(Fourier, FollowsTheDirectMethodInAnyGeometry) {
  check_property(15, [] {
    expect_near_direct({.view = {any_real(0, 360), 0, any_real(-2, 2), 500, 0, 0, 0, any_real(-2, 2), any_real(-3, 3)},
                        .detector = centred_grid({any_integer(50, 90), any_integer(10, 30), any_integer(12, 40)},
                                                 {any_real(1, 2), any_real(1, 2), 1}),
                        .volume = centred_grid({any_integer(10, 45), any_integer(1, 20), any_integer(10, 45)},
                                               {any_real(0.5, 3), any_real(0.3, 2), any_real(0.5, 3)}),
                        .arc = 180.0 * any_integer(1, 2),
                        .jitter = any_real(0, 1)});
    RC_ASSERT(!HasFailure());
  });
}

TEST_P(Fourier, KeepsThePhantomsDensities) {
  const ParallelScan scan{.detector = centred_grid({256, 2, 200}, {1, 1, 1}),
                          .volume = centred_grid({256, 1, 256}, {1, 1, 1})};
  std::vector<float> pixels(scan.detector.samples());
  ct::project(backend(), ct::shepp_logan({128, 128, 128}), scan.geometry(), scan.detector, {0, 200}, pixels);
  const std::vector<float> volume = scan.reconstruct(backend(), pixels);
  const std::vector<float> direct = scan.directly(backend(), pixels);
  EXPECT_LE(relative_l2(volume, direct), 0.01);  // Half of what is promised.
  EXPECT_NEAR(std::reduce(volume.begin(), volume.end(), 0.0) / std::reduce(direct.begin(), direct.end(), 0.0), 1, 2e-4);
}

TEST_P(Fourier, RepeatsExactlyWithAnyThreadCount) {
  const ParallelScan scan;
  const std::vector<float> pixels = noise(scan.detector.samples());
  const int threads = thread_count();
  set_thread_count(1);
  const std::vector<float> alone = scan.reconstruct(backend(), pixels);
  set_thread_count(5);
  EXPECT_EQ(scan.reconstruct(backend(), pixels), alone);
  set_thread_count(threads);
}

TEST_P(Fourier, TakesLinesTooLongForSharedMemory) {
  expect_near_direct(
      {.detector = centred_grid({17000, 1, 2}, {1, 1, 1}), .volume = centred_grid({17000, 1, 2}, {1, 1, 1})});
}

TEST_P(Fourier, ThinsItsSlabsToFitTheMemory) {
  const ParallelScan scan{.detector = centred_grid({512, 512, 400}, {1, 1, 1}),
                          .volume = centred_grid({512, 512, 512}, {1, 1, 1})};
  const ct::FdkProblem problem = scan.problem();
  const Limits limits{{160 * mebibyte, 100 * mebibyte}};
  const ct::FdkPlan plan = ct::plan_fdk(problem, ArraySource(scan.detector, {}), {0, 512}, backend(), limits, {});
  EXPECT_LE(plan.memory.host, limits.memory.host);
  EXPECT_LE(plan.memory.device, limits.memory.device);
  EXPECT_LT(plan.slabs.front().size(), 128);
}

TEST(FourierGeometry, IsRefusedByName) {
  const ParallelScan refused[] = {
      {.name = "needs a parallel beam", .view = {.sid = 500, .sdd = 750}, .arc = 360},
      {.name = "a tilt of the beam", .view = {.out_of_plane = 1, .sid = 500}},
      {.name = "or of the volume", .volume = centred_grid({50, 19, 61}, {1, 1, 1}, ct::axis_rotation(0, 2))},
      {.name = "laminography", .view = {.out_of_plane = 35, .sid = 500}, .arc = 360},
      {.name = "its roll", .view = {.in_plane = 8, .sid = 500}},
      {.name = "span up to 1024", .volume = centred_grid({50, 3, 50}, {30, 1, 30})}};
  for (const ParallelScan& scan : refused)
    EXPECT_THAT(input_error_of([&] { scan.problem(); }), testing::HasSubstr(scan.name));
}

}  // namespace
}  // namespace twinvox::test

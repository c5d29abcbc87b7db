// The steps before and after the correction.

#include "dwi/acquisition/images.h"
#include "dwi/cleaning/denoising.h"
#include "dwi/cleaning/noise_map.h"
#include "dwi/cleaning/ringing.h"
#include "dwi/fieldmap/unwrapping.h"
#include "dwi/maps/bias_field.h"
#include "dwi/maps/tensor.h"
#include "dwi/phantom/head_phantom.h"
#include "dwi/pipeline/regridding.h"
#include "numerics/statistics.h"
#include "tests/reference/diffusion_steps.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

void ignore_share(double /*share*/) {}

/// Components of falling strength under noise of 1, which leaves some of them near the threshold.
std::vector<float> low_rank_series(int64_t voxels, int64_t volumes, int rank) {
  Random random(voxels + volumes);
  std::vector<float> series(voxels * volumes);
  for (float& value : series) value = static_cast<float>(100 + random.normal());
  for (int k = 0; k < rank; ++k) {
    std::vector<double> course(volumes), image(voxels);
    for (double& value : course) value = random.normal() * 20 / std::pow(k + 1, 1.5);
    for (double& value : image) value = random.normal();
    for (size_t at = 0; at < series.size(); ++at)
      series[at] += static_cast<float>(course[at / voxels] * image[at % voxels]);
  }
  return series;
}

class DiffusionSteps : public OnBackend {
 protected:
  static std::vector<float> denoised(std::vector<float> series, Int3 size, std::span<const float> noise,
                                     std::span<const std::uint8_t> mask, const Limits& limits = {}) {
    Monitor monitor;
    denoise(series, {size}, noise, mask, backend(), limits, monitor, ignore_share);
    return series;
  }
  static double denoising_error(const std::vector<float>& series, Int3 size, float level) {
    const std::vector<float> noise(size.product(), level);
    const std::vector<std::uint8_t> all(size.product(), 1);
    return relative_l2(denoised(series, size, noise, all),
                       reference::denoised(series, {size.x, size.y, size.z}, noise, all));
  }
};
TWINVOX_ON_BOTH_BACKENDS(DiffusionSteps);

TEST_P(DiffusionSteps, DenoisingMatchesTheReferenceOnAnySize) {
  check_property(12, [] {
    const Int3 size{any_integer(5, 12), any_integer(5, 9), any_integer(1, 14)};
    const std::vector<float> series = low_rank_series(size.product(), any_integer(2, 35), any_integer(0, 20));
    std::vector<float> level = noise(size.product());
    const auto mask = transformed<std::uint8_t>(level, [&, at = 0](float) mutable { return at++ % size.x < 6; });
    for (float& value : level) value = 0.8F + 0.4F * value;
    RC_ASSERT(relative_l2(denoised(series, size, level, mask),
                          reference::denoised(series, {size.x, size.y, size.z}, level, mask)) < 1e-5);
  });
}

TEST_P(DiffusionSteps, DenoisingTakesLargerPatchesOfLongSeries) {
  EXPECT_LT(denoising_error(low_rank_series(int64_t{8} * 7 * 7, 141, 40), {8, 7, 7}, 1), 1e-5);
}

TEST_P(DiffusionSteps, DenoisingKeepsComponentsOfEqualStrength) {
  // Each volume is bright in a voxel of its own, so all but one of the eigenvalues are equal.
  std::vector<float> series(size_t{125} * 20);
  for (size_t n = 0; n < 20; ++n) series[n * 125 + 3 * n] = 50;
  EXPECT_LT(denoising_error(series, {5, 5, 5}, 1), 1e-4);
}

TEST_P(DiffusionSteps, DenoisingLeavesASeriesWithoutNoise) {
  const std::vector<float> series = low_rank_series(125, 20, 3);
  EXPECT_LT(denoising_error(series, {5, 5, 5}, 1e-20F), 1e-5);
  EXPECT_LT(denoising_error(std::vector<float>(size_t{125} * 9, 7), {5, 5, 5}, 1), 1e-6);
}

TEST_P(DiffusionSteps, DenoisingRepeatsAndFitsLittleMemory) {
  const Int3 size{16, 15, 30};
  const std::vector<float> series = low_rank_series(size.product(), 21, 8), level(size.product(), 1);
  const std::vector<std::uint8_t> all(size.product(), 1);
  const std::vector<float> whole = denoised(series, size, level, all);
  EXPECT_EQ(whole, denoised(series, size, level, all));
  EXPECT_LT(relative_l2(denoised(series, size, level, all, {{1'100'000, 700'000}}), whole), 1e-6);
  EXPECT_ANY_THROW(denoised(series, size, level, all, {{100'000, 100'000}}));
}

TEST_P(DiffusionSteps, RingingIsRemovedAsTheReferenceDoes) {
  check_property(10, [] {
    const int slice_axis = any_integer(0, 2), width = any_integer(8, 30), height = any_integer(8, 19),
              partial = any_integer(-1, 1);
    const int across = slice_axis == 0 ? 1 : 0, down = slice_axis == 2 ? 1 : 2;
    const Int3 size = Int3{3, 3, 3}.with(across, width).with(down, height);
    std::vector<float> samples = noise(2 * size.product());
    const auto last_slice = [&] {
      std::vector<double> slice(static_cast<size_t>(width) * height);
      for (int k = 0; k < width * height; ++k)
        slice[k] =
            samples[size.product() + offset_of(Int3{2, 2, 2}.with(across, k % width).with(down, k / width), size)];
      return slice;
    };
    const std::vector<double> expected = reference::unrung(last_slice(), width, height, partial);
    remove_ringing(samples, {size},
                   {slice_axis, partial < 0 ? std::nullopt : std::optional(partial == 0 ? across : down)}, backend(),
                   {}, ignore_share);
    // Where two shifts ring alike, the least difference chooses the other, and the second pass spreads that.
    const std::vector<double> found = last_slice();
    const auto other =
        indices_where(std::ssize(found), [&](int64_t at) { return std::abs(found[at] - expected[at]) > 2e-4; });
    RC_ASSERT(other.size() < found.size() / (partial < 0 ? 50 : 8));
  });
}

TEST_P(DiffusionSteps, TensorsMatchTheReferenceInAnyBatches) {
  const HeadPhantom phantom({.grid = {{21, 26, 17}, {8, 8, 8}}, .directions = 9, .motion = 0});
  const std::vector<float> series = phantom.series();
  const std::vector<int64_t> volumes = tensor_volumes(phantom.scans());
  TensorFit fit(phantom.scans(), volumes, phantom.grid(), phantom.mask());
  fit.add(std::span(series).first(3 * phantom.grid().voxels()));
  fit.add(std::span(series).subspan(3 * phantom.grid().voxels()));
  const TensorField field = fit.solve(backend(), {{INT64_MAX, 200'000}});
  ASSERT_GT(field.voxels.size(), 2000);
  const auto table = transformed<std::array<double, 4>>(volumes, [&](int64_t n) {
    const Encoding& scan = phantom.scans()[n];
    EXPECT_LE(scan.b, 1000);
    return std::array{scan.b, scan.gradient.x, scan.gradient.y, scan.gradient.z};
  });
  std::vector<float> found;
  std::vector<double> expected;
  for (const int64_t k : spread_over(std::ssize(field.voxels), 200)) {
    const auto signals =
        transformed<double>(volumes, [&](int64_t n) { return series[n * phantom.grid().voxels() + field.voxels[k]]; });
    std::ranges::copy(reference::fitted_tensor(table, signals), std::back_inserter(expected));
    std::ranges::copy(field.tensors[k].elements, std::back_inserter(found));
  }
  EXPECT_LT(relative_l2(found, expected), 1e-6);
}

TEST_P(DiffusionSteps, RegriddingGivesTheCorrectionAtTheVoxelsThatTheGridsShare) {
  for (const double within : {0, 3}) {
    const HeadPhantom phantom(
        {.grid = {{13, 16, 12}, {12, 12, 12}}, .directions = 2, .motion = 5, .field_hz = 20, .within = within});
    const EddyProblem problem(phantom.scans(), phantom.slice_groups(), {.within = {.order = within > 0 ? 1 : 0}}, true);
    const std::vector<float> samples = phantom.series();
    const Level level(phantom.grid(), samples, phantom.mask(), phantom.field_hz());
    Monitor monitor;
    Estimation estimation(problem, level, backend().dwi(), INT64_MAX, monitor);
    const Estimate truth{.parameters = phantom.parameters(), .excitation_offsets = phantom.excitation_offsets()};
    std::vector<float> plain, turned, shared;
    corrected_series(estimation, truth, false,
                     [&](std::span<float> run) { plain.insert(plain.end(), run.begin(), run.end()); });
    // Twice as fine, with the axes in another order.
    const Regridding regridding{{{31, 23, 25}, {6, 6, 6}}, {{{{0, 0, 1}, {1, 0, 0}, {0, 1, 0}}}}};
    regridding.correct(estimation, truth,
                       transformed<std::uint8_t>(std::span(plain).first(level.grid().voxels()),
                                                 [](float value) { return value != 0; }),
                       backend(), [&](std::span<float> run) { turned.insert(turned.end(), run.begin(), run.end()); });
    ASSERT_EQ(std::ssize(turned), problem.volumes() * regridding.grid.voxels());
    for (int64_t at = 0; at < std::ssize(plain); ++at) {
      const Int3 voxel = voxel_at(at % level.grid().voxels(), level.grid().size);
      shared.push_back(turned[at / level.grid().voxels() * regridding.grid.voxels() +
                              offset_of({2 * voxel.y, 2 * voxel.z, 2 * voxel.x}, regridding.grid.size)]);
    }
    EXPECT_LT(relative_l2(shared, plain), 1e-5);
  }
}

TEST(NoiseMap, FollowsNoiseThatVariesWhateverTheDirections) {
  for (const int64_t directions : {8, 30}) {
    const HeadPhantom phantom({.grid = {{24, 28, 20}, {7, 7, 7}}, .shells = {1000}, .directions = directions});
    const CentredGrid& grid = phantom.grid();
    const auto level_at = [&](int64_t at) { return 40.0 + voxel_at(at % grid.voxels(), grid.size).y; };
    std::vector<float> series(phantom.scans().size() * grid.voxels());
    for (int64_t n = 0; n < std::ssize(phantom.scans()); ++n)
      phantom.draw_truth(n, std::span(series).subspan(n * grid.voxels(), grid.voxels()));
    Random random(1);
    for (int64_t at = 0; at < std::ssize(series); ++at)
      series[at] += static_cast<float>(level_at(at) * random.normal());
    const std::vector<std::uint8_t> mask = phantom.mask();
    std::vector<float> ratios = NoiseModel(phantom.scans()).map_of(series, grid, mask, 1);
    for (int64_t at = 0; at < grid.voxels(); ++at) ratios[at] /= static_cast<float>(level_at(at));
    EXPECT_NEAR(median_noise(ratios, mask), 1, 0.04);
  }
}

TEST(BiasField, IsFoundUnderTwoTissuesAtAnyIntensity) {
  const CentredGrid grid{{40, 36, 30}, {4, 4, 5}};
  std::vector<float> image(grid.voxels()), gain(image.size());
  std::vector<std::uint8_t> mask(image.size());
  each_voxel(grid, [&](Int3 voxel, int64_t at) {
    const Float3 mm = grid.position(voxel);
    gain[at] = std::exp(mm.x / 300 + mm.y * mm.z / 20'000);
    mask[at] = dot(mm, mm) < 70 * 70 ? 1 : 0;
    image[at] = gain[at] * (std::sin(mm.x / 5) * std::sin(mm.y / 6) + std::sin(mm.z / 4) > 0 ? 1.6F : 1);
  });
  const std::vector<float> field = bias_field_of(image, grid, mask, {}, "image");
  std::vector<double> errors;
  for (const int64_t at : indices_where(grid.voxels(), [&](int64_t k) { return mask[k] != 0; }))
    errors.push_back(std::log(field[at] / gain[at]));
  EXPECT_LT(robust_spread(errors), 0.015);
  for (float& value : image) value *= 1e6F;
  EXPECT_LT(relative_l2(bias_field_of(image, grid, mask, {}, "image"), field), 1e-4);
}

TEST(Unwrapping, RecoversAnySmoothPhaseAroundANoisyHole) {
  check_property(10, [] {
    const CentredGrid grid{{any_integer(12, 20), any_integer(12, 20), any_integer(1, 9)}};
    const Vec3 slope = any_vector(1.5);
    const double bend = any_real(-0.04, 0.04);
    std::vector<float> truth(grid.voxels()), phase = noise(grid.voxels()), magnitude(truth.size());
    each_voxel(grid, [&](Int3 voxel, int64_t at) {
      const Vec3 place = widened(grid.position(voxel));
      truth[at] = static_cast<float>(dot(slope, place) + bend * place.x * place.y);
      magnitude[at] = std::hypot(place.x, place.y) < 3 ? 0.05F : 1;
      phase[at] = static_cast<float>(std::remainder(magnitude[at] < 1 ? 100 * phase[at] : truth[at], 2 * pi));
    });
    unwrap(phase, magnitude, std::vector<std::uint8_t>(truth.size(), 1), grid.size);
    for (size_t at = 0; at < truth.size(); ++at) RC_ASSERT(magnitude[at] < 1 || std::abs(phase[at] - truth[at]) < 1e-4);
  });
}

}  // namespace
}  // namespace twinvox::test

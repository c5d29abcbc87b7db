#include "dwi/eddy/estimation.h"

#include <numeric>

#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "dwi/eddy/excitations.h"
#include "dwi/eddy/problem.h"
#include "dwi/eddy/results.h"
#include "dwi/eddy/schedule.h"
#include "dwi/phantom/head_phantom.h"
#include "numerics/statistics.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

const CentredGrid small{{29, 34, 26}, {6, 6, 6}};

struct Correcting {
  Correcting(const HeadPhantomSettings& head, const EddySettings& settings = {})
      : phantom(head),
        problem(phantom.scans(), phantom.slice_groups(), settings, head.field_hz != 0),
        samples(phantom.series()) {
    level.emplace(phantom.grid(), samples, phantom.mask(),
                  head.field_hz != 0 ? phantom.field_hz() : std::vector<float>());
  }

  Estimate on(Backend& backend) {
    Estimate result;
    const auto keep = [&](Estimation& estimation, const Estimate& estimate) {
      result = estimate;
      image.clear();
      const auto resample = problem.settings.restoration_lambda ? resampled_series : corrected_series;
      resample(estimation, estimate, true,
               [&](std::span<float> part) { image.insert(image.end(), part.begin(), part.end()); });
    };
    const auto start = [&] { return Estimate{.parameters = std::vector<VolumeParameters>(problem.volumes())}; };
    Monitor monitor;
    MemoryStore store;
    const EddySchedule schedule(problem, 0);
    schedule.compute(*level, start, keep, schedule.units(), {backend, {}, monitor, store});
    return result;
  }

  /// The RMS distance between where two sets of parameters say that the mask was recorded, in mm.
  double distance(std::span<const VolumeParameters> a, std::span<const VolumeParameters> b) const {
    const CentredGrid& grid = phantom.grid();
    const std::vector<EpiWarp> first = warps_of(a, problem.scans, grid), second = warps_of(b, problem.scans, grid);
    double squares = 0, count = 0;
    for (size_t n = 0; n < first.size(); ++n) {
      for (size_t k = 0; k < level->mask_voxels().size(); k += 101, ++count) {
        const Int3 voxel = voxel_at(level->mask_voxels()[k], grid.size);
        const Float3 apart =
            recorded_at(first[n], grid, voxel, {}).index - recorded_at(second[n], grid, voxel, {}).index;
        for (int axis = 0; axis < 3; ++axis) squares += std::pow(widened(apart)[axis] * grid.step(axis), 2);
      }
    }
    return std::sqrt(squares / count);
  }
  double error(const Estimate& estimate) const { return distance(estimate.parameters, phantom.parameters()); }
  double uncorrected() const {
    return distance(std::vector<VolumeParameters>(problem.volumes()), phantom.parameters());
  }

  /// As error(), with each slice at the pose of its excitation.
  double error_over_time(const Estimate& estimate) const {
    const CentredGrid& grid = phantom.grid();
    const auto by_slice = [&](std::span<const VolumeParameters> parameters,
                              std::vector<RigidParameters> excitation_offsets) {
      excitation_offsets.resize(parameters.size() * problem.slice_groups.size());
      const std::vector<VolumeParameters> all = slice_parameters(parameters, excitation_offsets, problem.slice_groups);
      return warps_of(all, std::vector(all.size(), problem.scans[0]), grid);
    };
    const auto found = by_slice(estimate.parameters, estimate.excitation_offsets),
               truth = by_slice(phantom.parameters(), phantom.excitation_offsets());
    double squares = 0, count = 0;
    for (int64_t n = 0; n < problem.volumes(); ++n) {
      for (size_t k = 0; k < level->mask_voxels().size(); k += 23, ++count) {
        const Int3 voxel = voxel_at(level->mask_voxels()[k], grid.size);
        const int64_t at = n * grid.size.z + voxel.z;
        const Float3 apart =
            recorded_at(found[at], grid, voxel, {}).index - recorded_at(truth[at], grid, voxel, {}).index;
        squares += dot(apart, apart) * grid.spacing.x * grid.spacing.x;
      }
    }
    return std::sqrt(squares / count);
  }

  /// Of the first `volumes` of the last image against the flawless ones, within the mask.
  double image_error(int64_t volumes) const {
    std::vector<float> found, expected, flawless(phantom.grid().voxels());
    for (int64_t n = 0; n < volumes; ++n) {
      phantom.draw_truth(n, flawless);
      for (const int64_t voxel : level->mask_voxels()) {
        found.push_back(image[n * flawless.size() + voxel]);
        expected.push_back(flawless[voxel]);
      }
    }
    return relative_l2(found, expected);
  }

  HeadPhantom phantom;
  EddyProblem problem;
  std::vector<float> samples, image;
  std::optional<Level> level;
};

class Eddy : public OnBackend {
 protected:
  /// To a small share of a voxel of 6 mm, from at least four times as much.
  void expect_recovery(const HeadPhantomSettings& head, const EddySettings& settings = {}, double most_mm = 0.35) {
    Correcting run(head, settings);
    const double error = run.error(run.on(backend()));
    EXPECT_LT(error, most_mm);
    EXPECT_LT(error, run.uncorrected() / 4);
  }
};

TEST_P(Eddy, RecoversMotionAndEddyCurrents) { expect_recovery({.grid = small, .directions = 14, .eddy = 2}); }

TEST_P(Eddy, CopesWithLargeMotion) {
  expect_recovery({.grid = small, .directions = 14, .motion = 3, .seed = 2}, {}, 0.55);
}

TEST_P(Eddy, CopesWithHalfASphere) {
  expect_recovery({.grid = small, .shells = {1000}, .directions = 26, .half_sphere = true, .eddy = 2, .seed = 3},
                  {.second_level = GradientModel::linear});
}

TEST_P(Eddy, DoesNotFollowTheFibresOfHighShells) {
  expect_recovery({.grid = small, .shells = {1000, 4000}, .directions = 16, .eddy = 2, .seed = 8});
}

TEST_P(Eddy, NeedsNoShells) {
  expect_recovery({.grid = small, .shells = {2500}, .directions = 28, .unshelled = true, .eddy = 2, .seed = 4});
}

TEST_P(Eddy, TakesAnyPhaseEncodingAxisWithAFieldAndBothPolarities) {
  for (const int axis : {0, 2}) {
    expect_recovery({.grid = {{31, 29, 27}, {5.5, 6.5, 6}},
                     .shells = {1000},
                     .directions = 13,
                     .axis = axis,
                     .both_polarities = true,
                     .eddy = 2,
                     .field_hz = 25,
                     .seed = 5},
                    {.field = FieldModel::cubic, .fwhm_mm = {10, 0, 0}});
  }
}

TEST_P(Eddy, FindsAndReplacesDropoutsEvenIfEveryVolumeHasOne) {
  for (const OutlierUnit unit : {OutlierUnit::slice, OutlierUnit::group}) {
    Correcting run({.grid = small, .directions = 12, .dropouts = 0.02, .seed = 6},
                   {.outliers = {.fewest_voxels = 100, .unit = unit}});
    std::vector<SliceScore> dropped = run.phantom.dropouts();
    const std::vector<float> before = run.samples;
    for (const int64_t n : run.problem.shells[1].volumes) {
      for (const int64_t slice : run.problem.slice_groups[n % 13]) {
        dropped[n * 26 + slice].is_outlier = 1;
        for (float& value :
             std::span(run.samples).subspan((n * 26 + slice) * small.slice_voxels(), small.slice_voxels()))
          value *= 0.5F;
      }
    }
    const Estimate estimate = run.on(backend());
    std::vector<int> in_mask(26);
    for (const int64_t voxel : run.level->mask_voxels()) ++in_mask[voxel / small.slice_voxels()];
    double found = 0, real = 0, flagged = 0;
    for (size_t k = 0; k < dropped.size(); ++k) {
      if (in_mask[k % 26] < 100) continue;
      found += dropped[k].is_outlier * estimate.scores[k].is_outlier;
      real += dropped[k].is_outlier;
      flagged += estimate.scores[k].is_outlier;
    }
    EXPECT_GE(found, 0.95 * std::max(real, flagged));
    EXPECT_GT(real, 20);
    EXPECT_LT(run.error(estimate), 0.35);

    const int64_t n = run.problem.shells[1].volumes[0],
                  slice = std::ranges::min(run.problem.slice_groups[n % 13], {},
                                           [](int64_t z) { return std::abs(z - 13); });
    const auto original = std::span(before).subspan((n * 26 + slice) * small.slice_voxels(), small.slice_voxels());
    EXPECT_LT(relative_l2(estimate.replaced_slices.at({n, slice}), std::vector(original.begin(), original.end())),
              0.25);
  }
}

TEST_P(Eddy, FollowsLeftoverEddyCurrentsInUnweightedVolumes) {
  Correcting run({.grid = small, .shells = {1000}, .directions = 14, .motion = 0, .eddy = 0},
                 {.unweighted_field = FieldModel::linear, .fwhm_mm = {0, 0}});
  // Shears the second b=0 volume along y, by a fiftieth of a voxel for each voxel of x.
  const int64_t n = run.problem.shells[0].volumes[1];
  const std::span<float> volume = std::span(run.samples).subspan(n * small.voxels(), small.voxels());
  std::ranges::copy(resampled(volume, small, {{{{1, 0, 0}, {-0.02, 1, 0}, {0, 0, 1}}}}, small), volume.begin());
  const Estimate estimate = run.on(backend());
  EXPECT_NEAR(estimate.parameters[n].eddy_hz[1] * 0.05 * 6, 0.02, 0.0015);
  EXPECT_EQ(estimate.parameters[0].eddy_hz[1], 0);
}

const WithinVolumeSettings four_cosines{.order = 4, .fwhm_mm = {0, 0, 0, 0}, .lambda = {1, 1, 1, 1}};

TEST_P(Eddy, FollowsMovementWithinVolumes) {
  Correcting run({.grid = small, .shells = {1000}, .directions = 22, .within = 2}, {.fwhm_mm = {0, 0}});
  const double as_wholes = run.error_over_time(run.on(backend())), blurred = run.image_error(run.problem.volumes());
  run.problem.settings.within = four_cosines;
  const double error = run.error_over_time(run.on(backend()));
  EXPECT_LT(error, 0.35);
  EXPECT_LT(error, as_wholes / 3);
  EXPECT_LT(run.image_error(run.problem.volumes()), 0.7 * blurred);
}

TEST_P(Eddy, InventsNoMovementWithinVolumesAndNoChangeOfTheField) {
  Correcting run({.grid = small, .shells = {1000}, .directions = 22, .field_hz = 20}, {.fwhm_mm = {0, 0}});
  const double as_wholes = run.error_over_time(run.on(backend())), image_error = run.image_error(run.problem.volumes());
  run.problem.settings.within = four_cosines;
  run.problem.settings.field_changes = {.is_modelled = true, .iterations = 2};
  EXPECT_LT(run.error_over_time(run.on(backend())), as_wholes + 0.03);
  EXPECT_LT(run.image_error(run.problem.volumes()), 1.02 * image_error);
}

TEST_P(Eddy, FindsHowTheFieldChangesWithThePose) {
  Correcting run(
      {.grid = small, .shells = {1000}, .directions = 22, .motion = 4, .field_hz = 20, .seed = 2, .field_change = 3},
      {.fwhm_mm = {0, 0, 0}});
  run.on(backend());
  const double with_one_field = run.image_error(run.problem.volumes());
  run.problem.settings.field_changes = {.is_modelled = true, .iterations = 5};
  const Estimate estimate = run.on(backend());
  EXPECT_LT(run.image_error(run.problem.volumes()), 0.7 * with_one_field);

  // This head pitches and rolls together, so only their joint effect shows.
  std::vector<float> found, expected;
  const std::vector<float> truth = run.phantom.field_changes();
  for (const VolumeParameters& placement : run.phantom.parameters()) {
    const std::array<double, 2> tilt = tilt_of(placement.pose);
    for (const int64_t voxel : run.level->mask_voxels()) {
      const auto change = [&](const std::vector<float>& fields) {
        return tilt[0] * fields[voxel] + tilt[1] * fields[small.voxels() + voxel];
      };
      found.push_back(change(estimate.field_changes.hz_per_degree));
      expected.push_back(change(truth));
    }
  }
  EXPECT_LT(relative_l2(found, expected), 0.25);
}

TEST_P(Eddy, RestoresPairsBetterThanTheirMean) {
  // In the second series the head turns, and the distortion with it.
  for (const auto& [motion, share] : {std::pair{1.0, 0.9}, {4.0, 1.0}}) {
    Correcting run({.grid = small,
                    .shells = {1000},
                    .directions = 9,
                    .both_polarities = true,
                    .motion = motion,
                    .field_hz = 110,
                    .snr = 100,
                    .oversampling = 3},
                   {.fwhm_mm = {0, 0}});
    run.on(backend());
    const size_t half = run.image.size() / 2;
    for (size_t at = 0; at < half; ++at) run.image[at] = (run.image[at] + run.image[half + at]) / 2;
    const double of_mean = run.image_error(run.problem.volumes() / 2);
    run.problem.settings.restoration_lambda = 0.01;
    run.on(backend());
    EXPECT_EQ(run.image.size(), half);
    EXPECT_LT(run.image_error(run.problem.volumes() / 2), share * of_mean);
  }
}

TEST_P(Eddy, RepeatsItselfAtAnyThreadCountAndAgreesWithTheCpu) {
  Correcting run({.grid = small, .directions = 11, .dropouts = 0.03, .seed = 7},
                 {.fwhm_mm = {0, 0}, .outliers = {.fewest_voxels = 100}});
  const int threads = thread_count();
  set_thread_count(1);
  const Estimate first = run.on(backend());
  const std::vector<float> image = run.image;
  set_thread_count(5);
  const Estimate second = run.on(backend());
  set_thread_count(threads);
  EXPECT_TRUE(run.image == image);
  EXPECT_EQ(run.distance(first.parameters, second.parameters), 0);
  if (!backend().is_gpu()) return;
  const Estimate on_cpu = run.on(backend_named("cpu"));
  EXPECT_LT(run.distance(first.parameters, on_cpu.parameters), 0.01);
  EXPECT_LT(relative_l2(image, run.image), 1e-3);
  EXPECT_TRUE(std::ranges::equal(first.scores, on_cpu.scores, {}, &SliceScore::is_outlier, &SliceScore::is_outlier));
}

TEST_P(Eddy, StaysFiniteOnAnythingThatItIsGiven) {
  check_property(24, [&] {
    const CentredGrid grid{{any_integer(4, 12), any_integer(4, 12), any_integer(4, 12)}, {2, 9, 30}};
    const FieldModel models[] = {FieldModel::movement, FieldModel::linear, FieldModel::cubic};
    Correcting run({.grid = grid,
                    .shells = {700, any_real(700, 3000)},
                    .directions = any_integer(1, 3),
                    .axis = any_integer(0, 2),
                    .motion = 20,
                    .field_hz = 5.0 * any_integer(0, 1)},
                   {.field = models[any_integer(0, 2)], .fwhm_mm = {0}, .outliers = {.fewest_voxels = 1}});
    if (run.problem.scans[0].axis < 2 && any_integer(0, 1) == 1)
      run.problem.settings.within = {.order = 1, .fwhm_mm = {0}, .lambda = {0}};
    if (!run.level->field_hz().empty())
      run.problem.settings.field_changes = {.is_modelled = true, .iterations = 1, .lambda = 0};
    const int content = any_integer(0, 3);
    if (content == 0) std::ranges::copy(noise(std::ssize(run.samples)), run.samples.begin());
    if (content == 1) std::ranges::fill(run.samples, 1e12F);
    if (content == 2) std::fill(run.samples.begin() + grid.voxels(), run.samples.end(), 0.0F);
    const Estimate estimate = run.on(backend());
    RC_ASSERT(std::isfinite(run.error(estimate)));
    RC_ASSERT(std::isfinite(std::reduce(run.image.begin(), run.image.end(), 0.0)));
    for (const SliceScore& score : estimate.scores) RC_ASSERT(std::isfinite(score.mean + score.squared));
  });
}

TWINVOX_ON_BOTH_BACKENDS(Eddy);

}  // namespace
}  // namespace twinvox::test

#include "ct/iterative/mbir.h"

#include <random>

#include "ct/iterative/noise_model.h"
#include "ct/iterative/subsets.h"
#include "tests/support/backends.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

/// A small scan whose cost is written out in double precision.
class Mbir : public OnBackend {
 protected:
  using Vector = std::vector<double>;
  static constexpr int64_t views = 12;
  static constexpr double deviation = 0.3;

  void simulate(const ct::Geometry& geometry) {
    const ct::Projector on_host(backend_named("cpu"), {}, geometry, detector, volume);
    columns.assign(volume.samples(), std::vector<float>(detector.samples()));
    std::mt19937 random(1);
    measured.resize(detector.samples());
    for (size_t at = 0; at < measured.size(); ++at) {
      weights[at] += 0.2F;
      measured[at] = std::normal_distribution<float>(0, deviation / std::sqrt(weights[at]))(random);
    }
    for (int64_t voxel = 0; voxel < volume.samples(); ++voxel) {
      std::vector<float> unit(volume.samples());
      unit[voxel] = 1;
      on_host.project({0, views}, unit, columns[voxel]);
      const float density = voxel % 6 < 2 ? -0.01F : voxel / 6 % 4 < 2 ? 0.1F : 0.2F;
      for (size_t at = 0; at < measured.size(); ++at) measured[at] += density * columns[voxel][at];
    }
    projector.emplace(backend(), Limits(), geometry, detector, volume);
  }

  Vector solve(const ct::MbirOptions& options, ct::SolverProgress& progress) const {
    ct::SolverProblem problem{
        .scan = projector->part({0, views}), .measured = measured, .pixel_weights = weights, .mbir = options};
    std::vector<float> state(problem.state_size());
    problem.state = state;
    std::unique_ptr<ct::Solver> solver = ct::device_solver(problem, *projector, backend(), INT64_MAX);
    EXPECT_EQ(solver != nullptr, backend().is_gpu());
    if (!solver) solver = ct::host_solver(problem, *projector, backend());
    while (progress.has_converged == 0 && progress.iterations < 2000) solver->iterate(progress);
    solver->save(problem.voxels());
    return {state.begin(), state.begin() + problem.voxels()};
  }

  double cost_of(const Vector& x, double strength, double noise) const {
    const double voxel_size = std::cbrt(volume.spacing.x * volume.spacing.y * volume.spacing.z);
    double cost = 0;
    Vector misfit(measured.begin(), measured.end());
    for (int64_t voxel = 0; voxel < volume.samples(); ++voxel) {
      double information = 0, slope = 0;
      for (size_t at = 0; at < misfit.size(); ++at) {
        misfit[at] -= x[voxel] * columns[voxel][at];
        information += voxel_size * weights[at] * columns[voxel][at];
      }
      for (const auto& [axis, stride] : {std::pair(0, 1), std::pair(1, 6), std::pair(2, 24)}) {
        if (voxel / stride % volume.size[axis] + 1 < volume.size[axis])
          slope += std::pow((x[voxel + stride] - x[voxel]) * voxel_size / volume.spacing[axis], 2);
      }
      cost += strength * ct::prior_weight * noise * noise *
              std::sqrt(information * slope / (noise * noise) + ct::prior_corner * ct::prior_corner);
    }
    for (size_t at = 0; at < misfit.size(); ++at) cost += weights[at] * misfit[at] * misfit[at] / 2;
    return cost;
  }

  /// The steepest way down that keeps the voxels positive, as a share of that at zero.
  double slope_at(const Vector& x, double strength, double noise) const {
    const auto steepest = [&](Vector at) {
      double most = 0;
      for (double& value : at) {
        const double own = value, step = 1e-7, here = cost_of(at, strength, noise);
        value += step;
        const double slope = (cost_of(at, strength, noise) - here) / step;
        value = own;
        most = std::max(most, own > 0 ? std::abs(slope) : -slope);
      }
      return most;
    };
    return steepest(x) / steepest(Vector(x.size()));
  }

  const Grid volume = centred_grid({6, 4, 5}, {4, 3, 5}), detector = centred_grid({11, 5, views}, {4, 4, 1});
  std::vector<std::vector<float>> columns;
  std::vector<float> measured, weights = noise(detector.samples());
  std::optional<ct::Projector> projector;
};
TWINVOX_ON_BOTH_BACKENDS(Mbir);

TEST_P(Mbir, FindsTheLeastOfItsCostAmongPositiveVolumes) {
  simulate(ct::circular_geometry({.sid = 200, .sdd = 300}, views, 360));
  ct::SolverProgress progress;
  const Vector found =
      solve({.strength = 3, .tolerance = 2e-7, .noise = 2 * deviation, .subsets = {{0, views}}}, progress);
  EXPECT_EQ(progress.has_converged, 1);
  EXPECT_EQ(std::ranges::min(found), 0);
  EXPECT_NEAR(progress.misfit, deviation, 0.4 * deviation);
  EXPECT_LT(slope_at(found, 3, 2 * deviation), 2e-5);
  EXPECT_GT(slope_at(found, 2, 2 * deviation), 1e-3);
}

TEST_P(Mbir, TakesItsMisfitForNoiseWhereThatIsMore) {
  simulate(ct::circular_geometry({.sid = 200, .sdd = 300}, views, 360));
  ct::SolverProgress progress;
  const Vector found = solve({.tolerance = 1e-6, .noise = deviation / 50, .subsets = {{0, views}}}, progress);
  EXPECT_NEAR(progress.misfit, deviation, 0.2 * deviation);
  EXPECT_LT(slope_at(found, 1, progress.misfit), 2e-5);
}

TEST_P(Mbir, JoinsSubsetsThatDiverge) {
  // Each view sees another part of the volume, so none can stand for all.
  ct::Geometry geometry = ct::circular_geometry({.sid = 200, .sdd = 300}, views, 360);
  ct::make_helix(geometry, 2.5);
  simulate(geometry);
  ct::SolverProgress alone, together;
  const Vector found = solve({.tolerance = 1e-5, .noise = 2 * deviation, .subsets = split({0, views}, 1)}, alone);
  const Vector expected = solve({.tolerance = 1e-5, .noise = 2 * deviation, .subsets = {{0, views}}}, together);
  EXPECT_GT(alone.joined_subsets, 1);
  EXPECT_EQ(alone.has_converged, 1);
  EXPECT_LT(cost_of(found, 1, 2 * deviation), 1.05 * cost_of(expected, 1, 2 * deviation));
}

TEST(Subsets, HoldEachViewOnceAndAreFewerOnAHelix) {
  const Grid detector = centred_grid({40, 10, 600}, {2, 2, 1}), volume = centred_grid({9, 9, 9}, {1, 1, 1});
  ct::Geometry geometry = ct::circular_geometry({.sid = 200, .sdd = 300}, 600, 3600);
  const size_t on_circle = ct::interleave_views(geometry, detector, volume).subsets.size();
  ct::make_helix(geometry, 0.2);
  ct::InterleavedViews found = ct::interleave_views(geometry, detector, volume);
  EXPECT_GT(on_circle, 2 * found.subsets.size());
  EXPECT_GT(found.subsets.size(), 2);
  for (const Range subset : found.subsets) EXPECT_GT(found.views[subset.end - 1] - found.views[subset.begin], 570);
  std::ranges::sort(found.views);
  for (int64_t view = 0; view < 600; ++view) ASSERT_EQ(found.views.at(view), view);
}

TEST(NoiseModel, WeighsAPixelAsItsDarkestNeighbour) {
  const std::vector<float> view{-1, -1, 0, 0, -1, -1, 0, 0, 0, 0, 0, 2};
  std::vector<float> weights(view.size(), 3);
  ct::NoiseModel{.deviation = 3, .growth = 0.5, .highest = 2, .model_error = 4}.weigh(view, 4, weights);
  for (size_t at = 0; at < view.size(); ++at)
    EXPECT_NEAR(weights[at], at >= 4 && at % 4 >= 2 ? 3 * 25 / (9 * std::exp(1) + 16) : 3, 1e-6) << at;
}

TEST(NoiseModel, FindsThePhotonsAtAnyScaleAndEvenNoiseAsEven) {
  for (const int64_t rows : {60, 1}) {
    const Image clean = integrals_of(beaded_body(), ct::circular_geometry({.sid = 400, .sdd = 600}, 130, 360),
                                     centred_grid({180, rows, 1}, {1, 2, 1}));
    const auto model_of = [&](double growth, double scale, bool holds_counts) {
      std::mt19937 random(1);
      std::vector<float> pixels = clean.samples;
      for (float& pixel : pixels)
        pixel = scale * std::normal_distribution<double>(pixel, 0.03 * std::exp(growth * pixel / 2))(random);
      return ct::measure_noise(ArraySource(clean.grid, pixels), holds_counts);
    };
    for (const auto& [growth, scale] : {std::pair(1.0, 1.0), {1, 1000}, {0, 1e-3}}) {
      const ct::NoiseModel model = model_of(growth, scale, false);
      EXPECT_NEAR(model.deviation / scale, 0.03, 0.005) << rows;
      EXPECT_NEAR(model.growth * scale, growth, 0.15) << rows;
    }
    EXPECT_EQ(model_of(1, 1, true).growth, 1);
  }
}

}  // namespace
}  // namespace twinvox::test

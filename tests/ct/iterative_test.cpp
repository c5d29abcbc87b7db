#include "ct/iterative/solvers.h"

#include <numeric>

#include "backend/buffer.h"
#include "backend/ct_operations.h"
#include "cpu/backend.h"
#include "ct/iterative/penalties.h"
#include "ct/phantom/phantom.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

class Iterative : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(Iterative);

class OtherProjectors : public testing::Test {
 protected:
  ct::Projector projector(const ct::ProjectorChoice& choice) const {
    return {*backend, {}, geometry, detector, volume, choice};
  }
  std::vector<float> project(const ct::ProjectorChoice& choice, const std::vector<float>& values) const {
    std::vector<float> projected(detector.samples());
    projector(choice).project({0, 2}, values, std::span(projected).first(2 * view_pixels));
    projector(choice).project({2, 5}, values, std::span(projected).subspan(2 * view_pixels));
    return projected;
  }
  std::vector<float> backproject(const ct::ProjectorChoice& choice, const std::vector<float>& values) const {
    std::vector<float> back(volume.samples());
    projector(choice).backproject({0, 5}, values, back);
    return back;
  }

  static constexpr size_t view_pixels = size_t{13} * 9;
  const std::unique_ptr<Backend> backend = cpu::make_backend();
  const Grid volume = centred_grid({5, 4, 6}, {7, 8, 6}), detector = centred_grid({13, 9, 5}, {7, 8, 1});
  const ct::Geometry geometry = ct::circular_geometry({.in_plane = 7, .sid = 200, .sdd = 300, .offset_x = 4}, 5, 360);
  const std::vector<float> voxels = noise(volume.samples()), pixels = noise(detector.samples(), 2);
};

TEST_F(OtherProjectors, ShortStepsOfARayCastIntegrateTheInterpolatedVolume) {
  std::vector<double> expected(pixels.size());
  for (int64_t at = 0; at < detector.samples(); ++at) {
    const Ray ray = ct::rays_of(geometry, at / 13 / 9, detector).through(at % 13, at / 13 % 9);
    for (int sample = 0; sample < 400; ++sample) {
      const Vec3 point = ray.origin - (60.1 + 0.2 * sample) * ray.direction;
      for (int64_t voxel = 0; voxel < volume.samples(); ++voxel) {
        const Vec3 apart = point - volume.position(to_vector({voxel % 5, voxel / 5 % 4, voxel / 20}));
        double weight = 0.2;
        for (int axis = 0; axis < 3; ++axis) weight *= std::max(0.0, 1 - std::abs(apart[axis]) / volume.spacing[axis]);
        expected[at] += weight * voxels[voxel];
      }
    }
  }
  EXPECT_LT(relative_l2(project({.forward = ct::RaySum::ray_cast, .step = 0.2}, voxels), expected), 1e-4);
  EXPECT_GT(relative_l2(project({.forward = ct::RaySum::ray_cast}, voxels), expected), 1e-3);
}

TEST_F(OtherProjectors, ClippedPartsAddUpToTheWholeRayAndHaveTheirTranspose) {
  std::vector<float> cuts = noise(detector.samples(), 3);
  for (float& cut : cuts) cut = 0.6F + 0.13F * cut;  // Within the volume.
  for (const auto& [forward, backward] : {std::pair(ct::RaySum::joseph, ct::Backprojection::joseph),
                                          std::pair(ct::RaySum::ray_cast, ct::Backprojection::ray_cast)}) {
    const ct::ProjectorChoice front{forward, backward, 0, {}, cuts}, rear{forward, backward, 0, cuts};
    const std::vector<float> part = project(front, voxels), whole = project({forward}, voxels);
    std::vector<float> both = project(rear, voxels);
    std::ranges::transform(both, part, both.begin(), std::plus());
    EXPECT_LT(relative_l2(both, whole), 1e-6);
    EXPECT_NEAR(relative_l2(part, whole), 0.6, 0.2);
    EXPECT_NEAR(dot_product(backproject(front, pixels), voxels) / dot_product(part, pixels), 1, 1e-5);
  }
}

TEST_F(OtherProjectors, TheMaximumIsTheLargestShareOfAnyPlane) {
  std::vector<float> expected(view_pixels);  // The first view runs along z.
  for (int64_t z = 0; z < 6; ++z) {
    std::vector<float> plane(voxels.size());
    std::copy_n(&voxels[20 * z], 20, &plane[20 * z]);
    std::ranges::transform(expected, project({}, plane), expected.begin(), std::ranges::max);
  }
  std::vector<float> found = project({.forward = ct::RaySum::maximum}, voxels);
  found.resize(view_pixels);
  EXPECT_LT(relative_l2(found, expected), 1e-6);
}

TEST_F(OtherProjectors, VoxelsLookUpTheirPlaceInEachView) {
  // Interpolation is exact for a ramp, and every voxel falls on the detector.
  std::vector<float> ramps;
  for (int64_t at = 0; at < detector.samples(); ++at) {
    const Vec3 place = detector.position(to_vector({at % 13, at / 13 % 9, at / 13 / 9}));
    ramps.push_back(static_cast<float>((place.z + 3) * (100 + place.x + 2 * place.y)));
  }
  std::vector<double> expected(voxels.size());
  for (int64_t voxel = 0; voxel < volume.samples(); ++voxel) {
    for (int view = 0; view < 5; ++view) {
      const Vec3 point =
          geometry.views[view].rtk().rotation() * volume.position(to_vector({voxel % 5, voxel / 5 % 4, voxel / 20}));
      expected[voxel] += (view + 1) * (100 - 4 + 300 / (200 - point.z) * (point.x + 2 * point.y));
    }
  }
  EXPECT_LT(relative_l2(backproject({.backward = ct::Backprojection::voxel_based}, ramps), expected), 1e-6);
}

TEST_F(OtherProjectors, ConjugateGradientsSolveTheirEquationsWithAnyBackprojector) {
  const std::vector<float> weights(size_t{13} * 5, 1.0F), measured = project({}, voxels);
  for (const ct::Backprojection backward : {ct::Backprojection::joseph, ct::Backprojection::voxel_based}) {
    const ct::Projector pair = projector({.backward = backward});
    ct::SolverProblem problem{pair.part({0, 5}), measured, weights, std::nullopt, {.tikhonov = 30, .laplacian = 50}};
    std::vector<float> state(problem.state_size());
    problem.state = state;
    const std::unique_ptr<ct::Solver> solver = ct::host_solver(problem, pair, *backend);
    for (ct::SolverProgress progress; progress.iterations < 40;) solver->iterate(progress);
    state.resize(voxels.size());

    std::vector<float> misfit = project({}, state);
    std::ranges::transform(measured, misfit, misfit.begin(), std::minus());
    std::vector<double> penalties(voxels.size());
    for (int64_t at = 0; at < volume.samples(); ++at) {
      penalties[at] += 30 * state[at];
      for (const auto& [axis, stride] : {std::pair(0, 1), std::pair(1, 5), std::pair(2, 20)}) {
        if (at / stride % volume.size[axis] + 1 == volume.size[axis]) continue;
        const double pull = 50 * std::pow(7 / volume.spacing[axis], 2) * (state[at] - state[at + stride]);
        penalties[at] += pull;
        penalties[at + stride] -= pull;
      }
    }
    EXPECT_LT(relative_l2(backproject({.backward = backward}, misfit), penalties), 1e-4);
  }
}

TEST_F(OtherProjectors, MomentumFollowsItsRecurrenceAcrossIterationsAndRestarts) {
  const std::vector<float> weights(size_t{13} * 5, 1.0F), measured = project({}, voxels);
  const ct::Projector pair = projector({});
  const auto iterate = [&](std::vector<float>& state, int64_t momentum_subsets, ct::SolverProgress progress) {
    const ct::SolverProblem problem{.scan = pair.part({0, 5}),
                                    .measured = measured,
                                    .column_weights = weights,
                                    .sart = ct::SartOptions{.subset_views = 5, .momentum_subsets = momentum_subsets},
                                    .state = state};
    ct::host_solver(problem, pair, *backend)->iterate(progress);
  };
  std::vector<float> found(2 * voxels.size()), expected(voxels.size()), ahead = expected;
  int64_t done = 0;
  for (const float kept : {1.0F / 4, 2.0F / 5, 0.0F, 1.0F / 4, 2.0F / 5}) {
    iterate(found, 3, {done++});
    iterate(ahead, 1, {});
    for (size_t at = 0; at < voxels.size(); ++at) {
      const float before = std::exchange(expected[at], ahead[at]);
      ahead[at] += kept * (ahead[at] - before);
    }
    EXPECT_LT(relative_l2({found.begin(), found.begin() + std::ssize(voxels)}, expected), 1e-6) << done;
  }
}

TEST_P(Iterative, DenoisingLowersAStepByTheWeightOverEachSidesWidth) {
  Loops& loops = backend().loops("test");
  const auto denoise = [&](const Size3& size, bool positive, std::span<float> values) {
    const Buffer<float> volume = Buffer<float>::mirror(loops, values), scratch(loops, ct::variation_copies * 24);
    ct::reduce_variation(loops, size, 0.4, positive, volume.data(), scratch.data(), 300);
    volume.download(values);
  };
  for (int axis = 0; axis < 3; ++axis) {
    Size3 size{2, 2, 2};
    size[axis] = 6;
    const auto is_high = [&](int64_t at) { return at / (1 << axis) % 6 < 2; };
    std::vector<float> volume(24);
    for (int64_t at = 0; at < 24; ++at) volume[at] = is_high(at) ? 3 : -1;
    std::vector<float> positive = volume;
    denoise(size, false, volume);
    denoise(size, true, positive);
    for (int64_t at = 0; at < 24; ++at) {
      EXPECT_NEAR(volume[at], is_high(at) ? 2.8 : -0.9, 1e-4);
      EXPECT_NEAR(positive[at], is_high(at) ? 2.8 : 0, 1e-4);
    }
  }
}

// A tilted orbit has one eigenvalue far above the rest, along which conjugate gradients amplify rounding.
TEST_P(Iterative, ConjugateGradientsDoNotDependOnTheBackendOrOnTheLastBitOfTheViews) {
  const Grid volume = centred_grid({24, 24, 24}, {4, 4, 4}), detector = centred_grid({24, 24, 48}, {8, 8, 1});
  const ct::Geometry geometry = ct::circular_geometry({.out_of_plane = 30, .sid = 250, .sdd = 400}, 48, 360);
  std::vector<float> measured(detector.samples());
  ct::project(backend_named("cpu"), ct::shepp_logan({45, 45, 45}), geometry, detector, {0, 48}, measured);
  const auto solve = [&](Backend& on, int64_t iterations) {
    const ct::Projector projector(on, {}, geometry, detector, volume);
    ct::SolverProblem problem{projector.part({0, 48}), measured};
    std::vector<float> state(problem.state_size());
    problem.state = state;
    std::unique_ptr<ct::Solver> solver = ct::device_solver(problem, projector, on, INT64_MAX);
    if (!solver) solver = ct::host_solver(problem, projector, on);
    std::vector<std::vector<float>> volumes;
    for (ct::SolverProgress progress; progress.iterations < iterations;) {
      solver->iterate(progress);
      solver->save(problem.voxels());
      volumes.emplace_back(state.begin(), state.begin() + problem.voxels());
    }
    return volumes;
  };
  const auto expected = solve(backend_named("cpu"), 14);
  for (size_t at = 0; at < measured.size(); at += 2) measured[at] *= 1 + FLT_EPSILON;
  const auto found = solve(backend(), 14);
  for (size_t done = 0; done < found.size(); ++done) EXPECT_LT(relative_l2(found[done], expected[done]), 1e-4) << done;
}

TEST_F(OtherProjectors, ConjugateGradientsStayAtASolutionThatTheFirstStepFinds) {
  const ct::Projector pair(*backend, {}, geometry, detector, centred_grid({1, 1, 1}, {40, 40, 40}));
  for (const double tikhonov : {0.0, 1e3, 1e5}) {
    ct::SolverProblem problem{.scan = pair.part({0, 5}), .measured = pixels, .penalties = {.tikhonov = tikhonov}};
    std::vector<float> state(problem.state_size());
    problem.state = state;
    const std::unique_ptr<ct::Solver> solver = ct::host_solver(problem, pair, *backend);
    ct::SolverProgress progress;
    solver->iterate(progress);
    const float first = state[0];
    while (progress.iterations < 40) solver->iterate(progress);
    EXPECT_NEAR(state[0] / first, 1, 1e-5) << tikhonov;
  }
}

TEST_P(Iterative, BothSolversRecoverAVolume) {
  const Grid volume = centred_grid({8, 4, 8}, {4, 4, 4}), detector = centred_grid({24, 12, 20}, {3, 3, 1});
  const ct::Projector projector(backend(), {}, ct::circular_geometry({.sid = 200, .sdd = 300}, 20, 360), detector,
                                volume);
  std::vector<float> truth(volume.samples()), measured(detector.samples());
  std::fill_n(&truth[100], 50, 1.0F);
  projector.project({0, 20}, truth, measured);
  const std::vector<float> weights(size_t{24} * 20, 1.0F);
  for (const std::optional<ct::SartOptions>& sart :
       {std::optional(ct::SartOptions{.relaxation = 1, .positive = true}), std::optional<ct::SartOptions>()}) {
    for (const int64_t device_bytes : {INT64_MAX, int64_t{1000}}) {
      ct::SolverProblem problem{projector.part({0, 20}), measured, weights, sart};
      std::vector<float> state(problem.state_size());
      problem.state = state;
      std::unique_ptr<ct::Solver> solver = ct::device_solver(problem, projector, backend(), device_bytes);
      EXPECT_EQ(solver != nullptr, backend().is_gpu() && device_bytes > 1000);
      if (!solver) solver = ct::host_solver(problem, projector, backend_named("cpu"));
      for (ct::SolverProgress progress; progress.iterations < 60;) solver->iterate(progress);
      solver->save(problem.voxels());
      for (size_t voxel = 0; voxel < truth.size(); ++voxel) ASSERT_NEAR(state[voxel], truth[voxel], 1e-3);
    }
  }
}

}  // namespace
}  // namespace twinvox::test

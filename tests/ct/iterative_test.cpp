#include "ct/iterative.h"

#include <numeric>
#include <random>

#include "backend/ct_operations.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

class Iterative : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(Iterative);

TEST_P(Iterative, TransposeMatchesTheProjector) {
  Grid volume = centred_grid({13, 9, 11}, {4, 5, 6}, {{{0.6, -0.8, 0}, {0, 0, 1}, {0.8, 0.6, 0}}});
  const Grid detector = centred_grid({21, 17, 7}, {6, 7, 1});
  std::mt19937 random(1);
  std::vector<float> x(volume.samples()), y(detector.samples()), ax(y.size()), aty(x.size());
  for (auto* values : {&x, &y})
    std::ranges::generate(*values, [&] { return std::uniform_real_distribution(-0.5F, 1.0F)(random); });
  // Tilted cone and parallel beams, and an upright one, for which the volume is turned only about the axis.
  for (const double sdd : {300.0, 0.0, 310.0}) {
    const bool is_upright = sdd == 310;
    const ct::View first{.out_of_plane = is_upright ? 0 : 35.0,
                         .in_plane = is_upright ? 0 : 10.0,
                         .sid = 200,
                         .sdd = sdd,
                         .source_x = 5,
                         .offset_x = 20};
    if (is_upright) volume = centred_grid({13, 9, 11}, {4, 17, 6}, {{{0.6, 0, -0.8}, {0, -1, 0}, {0.8, 0, 0.6}}});
    const ct::Projector projector(backend(), {}, ct::circular_geometry(first, 7, 360), detector, volume);
    projector.project({0, 7}, x, ax);
    projector.transpose({0, 7}, y, aty);
    const double forward = std::inner_product(ax.begin(), ax.end(), y.begin(), 0.0);
    EXPECT_NEAR(std::inner_product(x.begin(), x.end(), aty.begin(), 0.0) / forward, 1, 1e-5);
  }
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
  for (int64_t at = 0; at < grid.samples(); ++at) {
    const Size3 index{at % grid.size[0], at / grid.size[0] % grid.size[1], at / grid.size[0] / grid.size[1]};
    const Vec3 crossing = start + (index[along] - start[along]) / span[along] * span;
    double weight = norm(pixel - source) / std::abs(span[along]);
    for (int axis = 0; axis < 3; ++axis) weight *= std::max(0.0, 1 - std::abs(crossing[axis] - index[axis]));
    sum += weight * voxels[at];
  }
  return sum;
}

TEST_P(Iterative, ProjectsAsTheDefinitionDoesHoweverTheViewsAreBatched) {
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
    projector.transpose({0, 5}, pixels, back);
    EXPECT_NEAR(std::inner_product(back.begin(), back.end(), voxels.begin(), 0.0) /
                    std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0),
                1, 1e-5);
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
  for (const std::optional<SartOptions>& sart :
       {std::optional(SartOptions{.relaxation = 1, .positive = true}), std::optional<SartOptions>()}) {
    for (const int64_t device_bytes : {INT64_MAX, int64_t{1000}}) {
      SolverProblem problem{projector.part({0, 20}), measured, weights, sart};
      std::vector<float> state(problem.state_size());
      problem.state = state;
      std::unique_ptr<Solver> solver = backend().ct().start_solver(problem, device_bytes);
      EXPECT_EQ(solver != nullptr, backend().is_gpu() && device_bytes > 1000);
      if (!solver) solver = ct::host_solver(problem, projector);
      for (int iteration = 0; iteration < 60; ++iteration) solver->iterate();
      solver->save(problem.voxels());
      for (size_t voxel = 0; voxel < truth.size(); ++voxel) ASSERT_NEAR(state[voxel], truth[voxel], 0.01);
    }
  }
}

}  // namespace
}  // namespace twinvox::test

#include "ct/iterative.h"

#include <numeric>
#include <random>

#include "tests/support/backends.h"

namespace twinvox::test {
namespace {

class Iterative : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(Iterative);

TEST_P(Iterative, TransposeMatchesTheProjector) {
  const Grid volume = centred_grid({13, 9, 11}, {4, 5, 6}, {{{0.6, -0.8, 0}, {0, 0, 1}, {0.8, 0.6, 0}}});
  const Grid detector = centred_grid({21, 17, 7}, {6, 7, 1});
  std::mt19937 random(1);
  std::vector<float> x(volume.samples()), y(detector.samples()), ax(y.size()), aty(x.size());
  for (auto* values : {&x, &y})
    std::ranges::generate(*values, [&] { return std::uniform_real_distribution(-0.5F, 1.0F)(random); });
  for (const double sdd : {300.0, 0.0}) {
    const ct::View first{.out_of_plane = 35, .in_plane = 10, .sid = 200, .sdd = sdd, .source_x = 5, .offset_x = 20};
    const ct::Projector projector(backend(), {}, ct::circular_geometry(first, 7, 360), detector, volume);
    projector.project({0, 7}, x, ax);
    projector.transpose({0, 7}, y, aty);
    const double forward = std::inner_product(ax.begin(), ax.end(), y.begin(), 0.0);
    EXPECT_NEAR(std::inner_product(x.begin(), x.end(), aty.begin(), 0.0) / forward, 1, 1e-5);
  }
}

TEST_P(Iterative, BothSolversRecoverAVolume) {
  const Grid volume = centred_grid({8, 4, 8}, {4, 4, 4}), detector = centred_grid({24, 12, 20}, {3, 3, 1});
  const ct::Projector projector(backend(), {}, ct::circular_geometry({.sid = 200, .sdd = 300}, 20, 360), detector,
                                volume);
  std::vector<float> truth(volume.samples()), measured(detector.samples()), projected(measured.size());
  std::fill_n(&truth[100], 50, 1.0F);
  projector.project({0, 20}, truth, measured);
  const std::vector<float> weights(size_t{24} * 20, 1.0F);
  const ct::IterativeProblem problem{projector, volume.size, detector.size, measured, weights};
  std::vector<float> sart(truth.size()), cg = sart, direction = sart, gradient = sart;
  for (int iteration = 0; iteration < 60; ++iteration) {
    ct::iterate_sart(problem, {.relaxation = 1, .positive = true}, sart);
    ct::iterate_cg(problem, {}, {cg, direction, gradient, projected});
  }
  for (size_t voxel = 0; voxel < truth.size(); ++voxel) {
    ASSERT_NEAR(sart[voxel], truth[voxel], 0.01);
    ASSERT_NEAR(cg[voxel], truth[voxel], 0.01);
  }
}

}  // namespace
}  // namespace twinvox::test

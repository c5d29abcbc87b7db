// What follows from a table of gradients: its shells, its pairs and the weights that predict each volume.

#include <gtest/gtest.h>

#include <numeric>

#include "dwi/eddy/pairing.h"
#include "dwi/eddy/predictor.h"
#include "dwi/eddy/problem.h"
#include "numerics/statistics.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

std::vector<Encoding> scans_with(const std::vector<double>& b_values) {
  std::vector<Encoding> scans;
  Random random(1);
  for (const double b : b_values) {
    const Vec3 direction{random.normal(), random.normal(), random.normal()};
    scans.push_back({b, (1 / norm(direction)) * direction, 1, 0.05});
  }
  return scans;
}

TEST(Shells, IgnoreJitterAndPoolWhatIsSmall) {
  const std::vector<Shell> shells = find_shells(scans_with({5, 990, 2015, 1005, 0, 1985, 1010, 2000, 3000}), 100);
  ASSERT_EQ(shells.size(), 4);
  EXPECT_EQ(shells[0].volumes, (std::vector<int64_t>{0, 4}));
  EXPECT_EQ(shells[2].b, 2000);
  EXPECT_EQ(shell_numbers(merge_small_shells(shells)), (std::vector<int>{0, 1, 2, 1, 0, 2, 1, 2, 2}));
}

TEST(VolumePairs, MatchesGradientsUpToSignAndUnweightedVolumesInOrder) {
  std::vector<Encoding> scans = scans_with({0, 1000, 1000, 5, 0, 1010, 0, 995});
  scans[5].gradient = -1 * scans[2].gradient;
  scans[7].gradient = scans[1].gradient;
  for (int n = 4; n < 8; ++n) scans[n].readout = -0.04;
  const EddyProblem problem(scans, {}, {}, false);
  EXPECT_EQ(pair_volumes(problem).pairs, (std::vector<VolumePair>{{0, 4}, {1, 7}, {2, 5}, {3, 6}}));
  EXPECT_LT(norm(gradient_of_pair(problem, std::vector<VolumeParameters>(8), {2, 5}) - scans[2].gradient), 1e-12);
  scans[5].b = 2000;
  EXPECT_EQ(pair_volumes(EddyProblem(scans, {}, {}, false)).left_over, 2);
}

TEST(Predictor, LeavesEachVolumeOutAndKeepsItsKindApart) {
  check_property(10, [] {
    std::vector<double> b_values{0, 0};
    for (int k = any_integer(8, 20); k > 0; --k)
      b_values.push_back(any_integer(0, 1) == 0 ? 1000 : any_real(1000, 3000));
    const EddyProblem problem(scans_with(b_values), {},
                              {.predictor = {.cost = static_cast<PredictorCost>(any_integer(0, 2))}}, false);
    const int64_t count = problem.volumes();
    Hyperparameters hyperparameters;
    const std::vector<float> weights =
        gaussian_process_weights(problem, std::vector<VolumeParameters>(count), noise(count * 50), 10, hyperparameters);
    RC_ASSERT(weights[1] == 1);
    for (int64_t n = 2; n < count; ++n) {
      const std::span<const float> row = std::span(weights).subspan(n * count, count);
      RC_ASSERT(row[n] == 0 && row[0] == 0 && row[1] == 0);
      RC_ASSERT(std::abs(std::reduce(row.begin(), row.end()) - 1) < 0.05);
    }
  });
}

TEST(Predictor, BeatsTheMeanOnAnisotropicSignals) {
  const EddyProblem problem(scans_with(std::vector<double>(40, 1000)), {}, {}, false);
  const std::vector<Encoding> fibres = scans_with(std::vector<double>(100));
  std::vector<float> samples;
  for (const Encoding& scan : problem.scans) {
    for (const Encoding& fibre : fibres)
      samples.push_back(std::exp(-1.5 * std::pow(dot(scan.gradient, fibre.gradient), 2)));
  }
  const auto error_of = [&](const std::vector<float>& weights) {
    std::vector<float> predicted(samples.size());
    for (size_t k = 0; k < weights.size(); ++k) {
      for (size_t at = 0; at < 100; ++at) predicted[k / 40 * 100 + at] += weights[k] * samples[k % 40 * 100 + at];
    }
    return relative_l2(predicted, samples);
  };
  Hyperparameters fitted;
  EXPECT_LT(error_of(gaussian_process_weights(problem, std::vector<VolumeParameters>(40), samples, 10, fitted)),
            error_of(mean_weights(problem)) / 3);
  EXPECT_LT(fitted.values[2], Hyperparameters{}.values[2] - 1);  // These signals have no noise.
}

}  // namespace
}  // namespace twinvox::test

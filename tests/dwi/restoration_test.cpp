#include "dwi/topup/restoration.h"

#include <numeric>

#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

TEST(Restoration, UndoesWholeShiftsAcrossTheWrapAlongAnyAxis) {
  check_property(20, [] {
    const CentredGrid grid{{any_integer(1, 9), any_integer(1, 9), any_integer(1, 9)}};
    const int axis = any_integer(0, 2), shift = any_integer(0, grid.size[axis]), count = grid.size[axis];
    const int64_t voxels = grid.voxels();
    const std::vector<float> truth = noise(2 * voxels), forward(voxels, shift), backward(voxels, -shift);
    std::vector<float> up(truth.size()), down(truth.size());
    for (int64_t at = 0; at < 2 * voxels; ++at) {
      const Int3 voxel = voxel_at(at % voxels, grid.size);
      const auto moved = [&](int by) {
        return at - at % voxels + offset_of(voxel.with(axis, (voxel[axis] + by + count) % count), grid.size);
      };
      up[moved(shift)] = down[moved(-shift)] = truth[at];
    }
    const std::array<DistortedVolumes, 2> recorded{{{up, forward}, {down, backward}}};
    RC_ASSERT(relative_l2(restored(grid, axis, recorded, 0), truth) < 1e-6);
  });
}

TEST(Restoration, ResolvesWhatPiledUpOrFolded) {
  constexpr int count = 64, parts = 400;
  const auto signal = [](double x) { return 2 + std::sin(0.9 * x) * std::exp(-std::pow((x - 32) / 14, 2)); };
  for (const double peak : {1.0, 5.0, 9.0}) {  // The line folds from 7.
    const auto shift = [&](double x) { return peak * std::exp(-std::pow((x - 30) / 6, 2)); };
    std::vector<float> truth(count), up(count), down(count), forward, backward;
    for (int k = 0; k < count * parts; ++k) {
      const double x = (k + 0.5) / parts - 0.5, part = signal(x) / parts;
      truth[std::lround(x)] += part;
      up[std::lround(x + shift(x))] += part;
      down[std::lround(x - shift(x))] += part;
    }
    for (int x = 0; x < count; ++x) forward.push_back(shift(x)), backward.push_back(-shift(x));
    const std::array<DistortedVolumes, 2> recorded{{{up, forward}, {down, backward}}};
    const std::vector<float> found = restored({{1, count, 1}}, 1, recorded, usual_restoration_lambda);
    EXPECT_LT(relative_l2(found, truth), 0.003 * peak) << peak;
    EXPECT_GT(relative_l2(up, truth), 0.08);
  }
}

TEST(Restoration, DoesNotAmplifyNoiseBetweenVoxels) {
  const CentredGrid grid{{2000, 1, 1}};
  std::vector<float> samples = noise(grid.voxels());
  for (float& value : samples) value -= 0.5F;
  const auto power = [](const std::vector<float>& values) {
    return std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0);
  };
  for (const float shift : {0.1F, 0.3F, 0.5F}) {
    const std::vector<float> displacement(grid.voxels(), shift);
    const double gain =
        power(restored(grid, 0, std::array{DistortedVolumes{samples, displacement}}, 0)) / power(samples);
    EXPECT_NEAR(gain, 0.95, 0.1) << shift;
  }
}

TEST(Restoration, StaysFiniteUnderAnyDisplacement) {
  const CentredGrid grid{{3, 17, 2}};
  std::vector<float> wild = noise(grid.voxels(), 2);
  for (float& value : wild) value = 60 * (value - 0.5F);
  wild[20] = 1e30F;
  const std::vector<float> samples = noise(grid.voxels());
  for (const double lambda : {0.0, 1e3}) {
    const std::vector<float> found = restored(grid, 1, std::array{DistortedVolumes{samples, wild}}, lambda);
    EXPECT_TRUE(std::isfinite(std::reduce(found.begin(), found.end())));
  }
}

}  // namespace
}  // namespace twinvox::test

#include <gtest/gtest.h>

#include <numeric>

#include "numerics/skyline_cholesky.h"
#include "numerics/spline_grid.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

double sum_of_products(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

TEST(BandedMap, AppliesItsEntriesAlongAnyAxis) {
  check_property(60, [] {
    const Int3 from{any_integer(1, 6), any_integer(1, 6), any_integer(1, 6)};
    const int axis = any_integer(0, 2), outputs = any_integer(1, 7);
    std::vector<BandedMap::Entry> entries(any_integer(0, 12));
    for (auto& entry : entries)
      entry = {any_integer(0, outputs - 1), any_integer(0, from[axis] - 1), static_cast<float>(any_real(-1, 1))};
    const BandedMap map(outputs, from[axis], entries);
    const std::vector<float> volume = noise(from.product());
    Int3 size = from;
    const std::vector<float> mapped = map_lines(volume, size, axis, map);
    RC_ASSERT(size == from.with(axis, outputs));
    for (int64_t at = 0; at < size.product(); ++at) {
      const Int3 voxel = voxel_at(at, size);
      double sum = 0;
      for (const auto [output, input, weight] : entries)
        sum += output == voxel[axis] ? weight * volume[offset_of(voxel.with(axis, input), from)] : 0;
      RC_ASSERT(std::abs(mapped[at] - sum) < 1e-5);
    }
    const std::vector<float> other = noise(size.product(), 2);
    RC_ASSERT(std::abs(sum_of_products(mapped, other) -
                       sum_of_products(volume, map_lines(other, size, axis, transposed(map)))) < 1e-4);
  });
}

TEST(BandedMap, GaussiansRepeatOrOmitWhatLiesBeyond) {
  const double side = std::exp(-0.5);
  EXPECT_NEAR(gaussian_map(5, std::array{0.0}, 1, 1, Beyond::repeated).row(0)[1], side / (1 + 2 * side), 1e-6);
  EXPECT_NEAR(gaussian_map(5, std::array{0.0}, 1, 1, Beyond::omitted).row(0)[1], side / (1 + side), 1e-6);
}

TEST(SkylineCholesky, SolvesASystemWithOneLongRow) {
  SkylineCholesky system;
  system.reset(std::array{0, 0, 1, 0});
  system.add_differences({1}, 1);
  system.add_differences({1, -1}, 1);
  system.add_square(std::array<SkylineCholesky::Term, 2>{{{0, 1}, {3, -1}}}, 1);
  system.factorise();
  // A ring: each row is three times its unknown, less both neighbours.
  std::vector<double> values{3 * 1 - 4 - 2, 3 * 2 - 1 - 3, 3 * 3 - 2 - 4, 3 * 4 - 3 - 1};
  system.solve(values);
  for (int k = 0; k < 4; ++k) EXPECT_NEAR(values[k], k + 1, 1e-14);
}

TEST(SplineGrid, ReproducesAPlaneAndHasAnAdjoint) {
  const Int3 size{9, 7, 5};
  const SplineGrid grid({Knots{7, 2.5, -2.5}, Knots{6, 3, -3}, Knots{7, 1, -1}}, size);
  std::vector<float> plane(grid.counts().product());
  for (int64_t at = 0; at < std::ssize(plane); ++at) {
    const Int3 knot = voxel_at(at, grid.counts());
    plane[at] = 2.5F * (knot.x - 1) + 2 * 3 * (knot.y - 1) - (knot.z - 1);
  }
  const std::vector<float> values = grid.apply(plane), other = noise(size.product());
  for (int64_t at = 0; at < size.product(); ++at) {
    const Int3 voxel = voxel_at(at, size);
    EXPECT_NEAR(values[at], voxel.x + 2 * voxel.y - voxel.z, 1e-5);
  }
  EXPECT_NEAR(sum_of_products(plane, grid.adjoint(other)) / sum_of_products(values, other), 1, 1e-6);
}

}  // namespace
}  // namespace twinvox::test

#include "ct/preprocess/line_integrals.h"

#include <gmock/gmock.h>

#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;

Image processed(const Image& stored, const ct::Preprocessing& steps, ct::StoredValues values = ct::StoredValues::counts,
                int64_t band = 1000) {
  Findings ignored;
  const ArraySource source(stored.grid, stored.samples);
  const ct::LineIntegrals integrals(source, values, steps, "scan.mha", ignored);
  Image image{integrals.grid(), std::vector<float>(integrals.grid().samples())};
  const auto [columns, height, views] = image.grid.size;
  for (int64_t view = 0; view < views; ++view) {
    for (const Range rows : split({0, height}, band)) {
      integrals.read(view, rows,
                     std::span(image.samples).subspan((view * height + rows.begin) * columns, rows.size() * columns));
    }
  }
  return image;
}

Image row_of(const std::vector<float>& counts) { return {{.size = {std::ssize(counts), 1, 1}}, counts}; }

TEST(LineIntegrals, AreTheLogarithmOfCounts) {
  EXPECT_THAT(processed(row_of({1100, 200, 50, 2100}), {.open_beam = 1100, .dark = 100}).samples,
              ElementsAre(0, FloatEq(std::log(10.0F)), FloatEq(std::log(1000.0F)), FloatEq(-std::log(2.0F))));
  EXPECT_THAT(processed(row_of({7}), {.logarithm = false}).samples, ElementsAre(7));
  EXPECT_THAT(processed(row_of({2}), {.water_polynomial = {1, 10, 100}}, ct::StoredValues::reals).samples,
              ElementsAre(421));
}

TEST(LineIntegrals, TakeADarkLevelAlone) {
  EXPECT_THAT(processed(row_of({1535}), {.dark = 535}).samples, ElementsAre(FloatEq(std::log(65.0F))));
}

TEST(LineIntegrals, KeepPositionsWhenCroppedAndBinned) {
  const Image binned =
      processed(row_of({9, 9, 1, 2, 5, 7, 9, 9}),
                {.lower_crop = {1, 0, 0}, .upper_crop = {1, 0, 0}, .binning = {2, 1, 1}, .logarithm = false});
  EXPECT_THAT(binned.samples, ElementsAre(2, 6));
  EXPECT_EQ(binned.grid.origin.x, 2.5);
  EXPECT_EQ(binned.grid.spacing.x, 2);
}

TEST(LineIntegrals, LoseOnlyOutliersToTheMedian) {
  EXPECT_THAT(processed(row_of({10, 11, 12, 900, 14, 15}), {.median_radius = {1, 0, 0}, .logarithm = false}).samples,
              ElementsAre(10, 11, 12, 14, 14, 15));
}

TEST(LineIntegrals, LoseScatterDownToAFloor) {
  EXPECT_THAT(processed(row_of({1000, 3000, 40000, 40000}), {.scatter = ct::Scatter{0.1}, .logarithm = false}).samples,
              ElementsAre(900, 2900, 39900, 39900));
  EXPECT_THAT(processed(row_of({50, 3000}), {.scatter = ct::Scatter{0.5}, .logarithm = false}).samples,
              ElementsAre(20, 2970));
}

TEST(LineIntegrals, FindTheOpenBeam) {
  std::vector<float> counts(500, 10000);
  std::fill_n(counts.begin(), 100, 40001);
  std::fill_n(counts.begin(), 30, 40100);
  counts[0] = 65535;
  EXPECT_FLOAT_EQ(processed(row_of(counts), {.open_beam = 0}).samples.back(), std::log(4.0F));
}

TEST(LineIntegrals, AreTheSameInBandsAsWhole) {
  check_property(60, [] {
    Image stored{{.size = {13, 17, 6}}, noise(int64_t{13} * 17 * 6)};
    for (float& count : stored.samples) count = std::floor(50000 * count);
    const auto small = [](int low) { return Size3{any_integer(low, 2), any_integer(low, 2), any_integer(low, 1)}; };
    ct::Preprocessing steps{
        .lower_crop = small(0), .upper_crop = small(0), .median_radius = small(0), .binning = small(1)};
    if (any_integer(0, 1) == 1) steps.scatter = {0.1};
    RC_ASSERT(processed(stored, steps, ct::StoredValues::counts, any_integer(1, 5)).samples ==
              processed(stored, steps).samples);
  });
}

TEST(LineIntegrals, RefuseOptionsThatCannotApply) {
  const auto error = [](const ct::Preprocessing& steps, ct::StoredValues values) {
    return input_error_of([&] { processed(row_of({1, 2}), steps, values); });
  };
  EXPECT_THAT(error({.open_beam = 0}, ct::StoredValues::reals), HasSubstr("apply to 16-bit"));
  EXPECT_THAT(error({.dark = 100}, ct::StoredValues::integers), HasSubstr("give --i0 too"));
  EXPECT_THAT(error({.open_beam = 100, .dark = 100}, ct::StoredValues::counts), HasSubstr("below --i0"));
  EXPECT_THAT(error({.lower_crop = {2, 0, 0}}, ct::StoredValues::counts), HasSubstr("leave nothing of scan.mha"));
  EXPECT_THAT(error({.open_beam = 0}, ct::StoredValues::counts), HasSubstr("give --i0 a value"));
}

}  // namespace
}  // namespace twinvox::test

#include "core/grid.h"
#include "core/parallel.h"
#include "core/text.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

Range any_range_within(int size) {
  const int begin = any_integer(0, size - 1);
  return {begin, any_integer(begin + 1, size)};
}

TEST(RangeSet, HoldsExactlyWhatWasAdded) {
  check_property(200, [] {
    RangeSet set;
    std::vector<int> added(40), missing(40);
    for (int count = any_integer(0, 5); count > 0; --count) {
      const Range range = any_range_within(40);
      set.add(range);
      std::fill(added.begin() + range.begin, added.begin() + range.end, 1);
    }
    const Range asked = any_range_within(40);
    for (const Range gap : set.missing_from(asked)) {
      for (int64_t at = gap.begin; at < gap.end; ++at) ++missing[at];
    }
    for (int at = 0; at < 40; ++at)
      RC_ASSERT(missing[at] == int(added[at] == 0 && at >= asked.begin && at < asked.end));
    RC_ASSERT(set.count() == std::ranges::count(added, 1));
  });
}

TEST(Runs, PlaceEverySampleOfABox) {
  check_property(200, [] {
    const Box box{any_range_within(3), any_range_within(4), any_range_within(5)};
    const Range samples = any_range_within(static_cast<int>(samples_in(box)));
    std::vector<int64_t> expected, found;
    for (int64_t z = box[2].begin; z < box[2].end; ++z) {
      for (int64_t y = box[1].begin; y < box[1].end; ++y) {
        for (int64_t x = box[0].begin; x < box[0].end; ++x) expected.push_back((z * 4 + y) * 3 + x);
      }
    }
    for (const twinvox::Run& run : runs_of({3, 4, 5}, box, samples)) {
      RC_ASSERT(run.in_box == samples.begin + std::ssize(found));
      for (int64_t at = 0; at < run.count; ++at) found.push_back(run.in_grid + at);
    }
    RC_ASSERT(found == std::vector(expected.begin() + samples.begin, expected.begin() + samples.end));
  });
}

TEST(Runs, ReachPast32Bits) {
  const auto runs = runs_of({4096, 4096, 4096}, {Range{0, 4096}, Range{7, 8}, Range{4095, 4096}}, {5, 9});
  ASSERT_EQ(runs.size(), 1);
  EXPECT_EQ(runs[0].in_grid, (int64_t{4095} * 4096 + 7) * 4096 + 5);
}

TEST(Text, ReadsSizesAsPeopleTypeThem) {
  for (const char* text : {"2G", "2g", "2GB", "2GiB", " 2 G", "2048M", "2147483648"})
    EXPECT_EQ(parse_bytes(text), 2 * gibibyte) << text;
  EXPECT_EQ(parse_bytes("1.5k"), 1536);
  for (const char* text : {"", "G", "-1G", "0", "2X", "nan", "1e30", "1,5G"}) EXPECT_FALSE(parse_bytes(text)) << text;
}

TEST(ParallelFor, VisitsEachIndexOnceAndPassesErrorsOn) {
  std::vector<int> visits(1000);
  parallel_for(1000, [&](int64_t index) { ++visits[index]; });
  EXPECT_EQ(std::ranges::count(visits, 1), 1000);
  EXPECT_THROW(parallel_for(1000,
                            [](int64_t index) {
                              if (index == 500) throw std::range_error("500");
                            }),
               std::range_error);
}

}  // namespace
}  // namespace twinvox::test

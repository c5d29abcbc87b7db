#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace twinvox {

using std::int64_t;

constexpr int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t round_up(int64_t count, int64_t step) { return divide_up(count, step) * step; }

/// The indices from begin up to, but not including, end.
struct Range {
  int64_t begin = 0, end = 0;

  constexpr int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(int64_t index) const { return index >= begin && index < end; }
  bool operator==(const Range&) const = default;
};

constexpr Range intersection(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// Consecutive parts of `step` indices; the last may be shorter.
std::vector<Range> split(Range range, int64_t step);

/// Up to `most` of the indices below `count`, each in the middle of an equal part.
std::vector<int64_t> spread_over(int64_t count, int64_t most);

/// A set of indices, held as sorted ranges that neither touch nor overlap.
class RangeSet {
 public:
  void add(Range range);
  /// The parts of `whole` that are not in the set.
  std::vector<Range> missing_from(Range whole) const;
  int64_t count() const;
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace twinvox

#include "core/range.h"

namespace twinvox {

std::vector<Range> split(Range range, int64_t step) {
  std::vector<Range> parts;
  for (int64_t at = range.begin; at < range.end; at += step) parts.push_back({at, std::min(range.end, at + step)});
  return parts;
}

std::vector<int64_t> spread_over(int64_t count, int64_t most) {
  std::vector<int64_t> indices(std::min(count, most));
  for (int64_t part = 0; part < std::ssize(indices); ++part)
    indices[part] = (2 * part + 1) * count / (2 * std::ssize(indices));
  return indices;
}

void RangeSet::add(Range range) {
  if (range.empty()) return;
  const auto first = std::ranges::lower_bound(ranges_, range.begin, {}, &Range::end);
  const auto last = std::ranges::upper_bound(ranges_, range.end, {}, &Range::begin);
  if (first != last) range = {std::min(range.begin, first->begin), std::max(range.end, (last - 1)->end)};
  ranges_.insert(ranges_.erase(first, last), range);
}

std::vector<Range> RangeSet::missing_from(Range whole) const {
  std::vector<Range> missing;
  for (const Range& held : ranges_) {
    const Range before = intersection(whole, {whole.begin, held.begin});
    if (!before.empty()) missing.push_back(before);
    whole.begin = std::max(whole.begin, held.end);
  }
  if (!whole.empty()) missing.push_back(whole);
  return missing;
}

int64_t RangeSet::count() const {
  int64_t total = 0;
  for (const Range& range : ranges_) total += range.size();
  return total;
}

}  // namespace twinvox

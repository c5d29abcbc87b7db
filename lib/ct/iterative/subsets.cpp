#include "ct/iterative/subsets.h"

#include <numeric>

namespace twinvox::ct {
namespace {

/// On a helix that is a small part of them.
int64_t views_that_see_the_middle(const Geometry& geometry, const Grid& detector, const Grid& volume) {
  const Vec3 middle = grid_centre(volume), size = to_vector(detector.size);
  return std::ranges::count_if(geometry.views, [&](const View& view) {
    const PixelMap map = view.pixel_map(detector);
    const double row = map.v(middle) / map.w(middle);
    return row > -1 && row < size.y;  // A displaced detector may miss it to the side, and still see most of its slice.
  });
}

}  // namespace

std::vector<int64_t> scattered_order(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [](int64_t number) { return wrap(static_cast<double>(number) * std::numbers::phi, 1); });
  return order;
}

InterleavedViews interleave_views(const Geometry& geometry, const Grid& detector, const Grid& volume) {
  constexpr int64_t least_views = 10;  // With fewer, subsets differ so much that they soon diverge.
  // Primes, so that no subset takes only one kind of view from a scan that alternates between a few.
  constexpr std::array<int64_t, 9> counts{1, 2, 3, 5, 7, 11, 13, 17, 23};
  const int64_t most = std::max<int64_t>(views_that_see_the_middle(geometry, detector, volume) / least_views, 1);
  const int64_t count = *std::prev(std::ranges::upper_bound(counts, most));
  InterleavedViews found;
  for (const int64_t first : scattered_order(count)) {
    const int64_t begin = std::ssize(found.views);
    for (int64_t view = first; view < std::ssize(geometry.views); view += count) found.views.push_back(view);
    found.subsets.push_back({begin, std::ssize(found.views)});
  }
  return found;
}

}  // namespace twinvox::ct

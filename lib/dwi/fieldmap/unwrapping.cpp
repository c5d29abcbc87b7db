#include "dwi/fieldmap/unwrapping.h"

#include <queue>

#include "dwi/acquisition/images.h"
#include "numerics/statistics.h"

namespace twinvox {

void unwrap(std::span<float> phase, std::span<const float> magnitude, std::span<const std::uint8_t> mask, Int3 size) {
  constexpr auto turn = static_cast<float>(2 * pi);
  const std::vector<int64_t> inside = indices_where(size.product(), [&](int64_t at) { return mask[at] != 0; });
  const auto usual = static_cast<float>(median(transformed<double>(inside, [&](int64_t at) { return magnitude[at]; })));
  struct Edge {
    float quality;
    int from, to;
    auto operator<=>(const Edge&) const = default;
  };
  const auto edge_between = [&](int64_t from, int64_t to) {
    const auto [lesser, greater] = std::minmax(magnitude[from], magnitude[to]);
    const float steadiness = 1 - 2 * std::abs(std::remainder(phase[to] - phase[from], turn)) / turn;
    const float trust = lesser > 0 ? lesser / greater * lesser / greater * lesser / std::max(lesser, usual) : 0;
    return Edge{steadiness * trust, static_cast<int>(from), static_cast<int>(to)};
  };

  // Prim's algorithm.
  std::vector<std::uint8_t> waiting(mask.begin(), mask.end());
  std::priority_queue<Edge> edges;
  std::vector<int64_t> part;
  for (const int64_t seed : inside) {
    if (waiting[seed] == 0) continue;
    part.clear();
    for (edges.push(edge_between(seed, seed)); !edges.empty();) {
      const Edge edge = edges.top();
      edges.pop();
      if (std::exchange(waiting[edge.to], 0) == 0) continue;
      phase[edge.to] += turn * std::round((phase[edge.from] - phase[edge.to]) / turn);
      part.push_back(edge.to);
      each_neighbour(edge.to, size, [&](int64_t next) {
        if (waiting[next] != 0) edges.push(edge_between(edge.to, next));
      });
    }
    const double turns = std::round(median(transformed<double>(part, [&](int64_t at) { return phase[at]; })) / turn);
    for (const int64_t at : part) phase[at] -= turn * static_cast<float>(turns);
  }
}

}  // namespace twinvox

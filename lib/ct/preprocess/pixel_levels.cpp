#include "ct/preprocess/pixel_levels.h"

#include "core/quantile.h"

namespace twinvox::ct {

std::optional<PixelLevels> levels_of(const Source& views, const Geometry& geometry) {
  constexpr int64_t most_lines = 7, most_columns = 256, least_pixels = 64;  // A sample, as this precedes every job.
  const Size3& size = views.grid().size;
  std::vector<float> all, line(size[0]);
  std::vector<double> distances;
  std::vector<bool> sides;
  // Rows may run along the axis, and then the rim is in the outer ones.
  std::vector<int64_t> rows = spread_over(size[1], most_lines);
  if (size[1] > most_lines) rows.insert(rows.end(), {size[1] / 50, size[1] - 1 - size[1] / 50});
  for (const int64_t view : spread_over(size[2], most_lines)) {
    const ViewRays rays = rays_of(geometry, view, views.grid());
    for (const int64_t row : rows) {
      views.read(view, {row, row + 1}, line);
      for (const int64_t column : spread_over(size[0], most_columns)) {
        if (!std::isfinite(line[column])) continue;
        all.push_back(line[column]);
        const Ray ray = rays.through(column, row);
        const Vec3 nearest = nearest_to_axis(ray);
        distances.push_back(distance_from_axis(nearest));
        sides.push_back(cross(nearest, ray.direction).y > 0);
      }
    }
  }
  if (std::ssize(all) < least_pixels) return std::nullopt;
  const double furthest = std::ranges::max(distances);
  constexpr double rim_from = 0.95, inner_from = 0.8, inner_to = 0.9, core_to = 0.5;  // Shares of that.
  std::vector<float> rim, inner_rim, core;
  for (size_t at = 0; at < all.size(); ++at) {
    if (distances[at] >= rim_from * furthest) rim.push_back(all[at]);
    if (distances[at] >= inner_from * furthest && distances[at] <= inner_to * furthest) inner_rim.push_back(all[at]);
    if (distances[at] <= core_to * furthest) core.push_back(all[at]);
  }
  if (rim.empty() || inner_rim.empty() || core.empty()) return std::nullopt;
  double either_rim_high = -HUGE_VAL;
  for (const bool side : {false, true}) {
    double reach = 0;
    for (size_t at = 0; at < all.size(); ++at)
      if (sides[at] == side) reach = std::max(reach, distances[at]);
    std::vector<float> edge;
    for (size_t at = 0; at < all.size(); ++at)
      if (sides[at] == side && distances[at] >= rim_from * reach) edge.push_back(all[at]);
    if (!edge.empty()) either_rim_high = std::max<double>(either_rim_high, quantile_of(edge, 0.75));
  }
  return PixelLevels{.median = quantile_of(all, 0.5),
                     .highest = quantile_of(all, 0.99),
                     .rim_low = quantile_of(rim, 0.25),
                     .rim = quantile_of(rim, 0.5),
                     .rim_high = quantile_of(rim, 0.75),
                     .either_rim_high = either_rim_high,
                     .inner_rim_low = quantile_of(inner_rim, 0.25),
                     .core_low = quantile_of(core, 0.05),
                     .core = quantile_of(core, 0.5)};
}

}  // namespace twinvox::ct

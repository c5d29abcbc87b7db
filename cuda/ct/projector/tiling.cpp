#include "cuda/ct/projector/tiling.h"

#include "core/error.h"

namespace twinvox::cuda {
namespace {

/// It has no windows if the halo fills the cells.
TileSide side_for(float least_slope, float slope_limit, int64_t voxels, int cells, float overreach) {
  constexpr float rounding = 0.01F;
  TileSide side{least_slope, slope_limit, static_cast<int>(0x8000 * (least_slope + slope_limit))};
  Interval strays;
  for (int plane = 0; plane < tile_planes; ++plane) {
    for (const float slope : {least_slope, slope_limit})
      strays.add(slope * (static_cast<float>(plane) - half_layer) - static_cast<float>(side.shear(plane)));
  }
  const auto cells_for = [&](double stray) { return static_cast<int>(std::ceil(stray + overreach + rounding)); };
  side.halo_before = cells_for(-strays.low);
  side.halo = side.halo_before + cells_for(strays.high) + 1;
  if (side.halo >= cells) return side;
  const int64_t middle = voxels / 2, margin = cells_for(half_layer * std::max(-least_slope, slope_limit)) + 1;
  side.reach = static_cast<float>(middle + 1 + cells_for(0));
  side.begin = static_cast<int>(-middle - margin);
  side.end = static_cast<int>(voxels - 1 - middle + margin);
  side.count = static_cast<int>(divide_up(side.end - side.begin, cells - side.halo));
  side.width = static_cast<int>(divide_up(side.end - side.begin, side.count));
  return side;
}

/// Fewer parts have wider halos. This finds the equal parts of the slopes that make the fewest windows.
std::vector<TileSide> sides_for(const Interval& slopes, int64_t voxels, int cells, float overreach) {
  constexpr int most_parts = 8;
  std::vector<TileSide> best;
  int fewest = INT32_MAX;
  for (int parts = 1; parts <= most_parts; ++parts) {
    std::vector<float> bounds;
    for (int part = 0; part <= parts; ++part)
      bounds.push_back(static_cast<float>(slopes.low + slopes.length() * part / parts));
    std::vector<TileSide> sides;
    int windows = 0;
    for (int part = 0; part < parts; ++part)
      windows += sides.emplace_back(side_for(bounds[part], bounds[part + 1], voxels, cells, overreach)).count;
    if (windows < fewest && std::ranges::all_of(sides, &TileSide::count)) best = sides, fewest = windows;
  }
  if (best.empty()) throw std::logic_error("the GPU's projector has no room for a tile");
  return best;
}

}  // namespace

Tiling::Tiling(const Projection& scan, int tile_width)
    : size_{scan.frame.size[0], scan.frame.size[1], scan.frame.size[2]}, tile_width_(tile_width) {
  const int64_t view_pixels = scan.stack[0] * scan.stack[1];
  const auto refuse = [](const char* cause, const char* remedy) {
    throw BackendError({FaultKind::other, "planning", cause, remedy});
  };
  if (view_pixels > INT32_MAX / 2)
    refuse("a view has over 2^30 pixels, too many for the GPU's projector", "Bin the projections to use the GPU");
  std::vector<std::array<std::optional<SlopeBounds>, 3>> slopes;
  double widest_gap = 0;
  for (const ViewRays& rays : scan.views) {
    const TiledView& view = views.emplace_back(tiled_view(rays, scan));
    usual_weight = std::max(usual_weight, view.most_weight(static_cast<float>(norm(view.source))));
    slopes.push_back(slopes_of(view, scan.stack));
    widest_gap = std::max(widest_gap, slopes.back()[1] ? HUGE_VAL : upright_gap(view, scan));
  }
  // The transpose must then allow for all of a view's rays in one voxel, which leaves too few digits for each.
  constexpr int64_t most_crowded_pixels = 4096;
  if (std::isinf(usual_weight) && view_pixels > most_crowded_pixels) {
    refuse(
        "the cylindrical detector bends so far that it hides part of itself, which the GPU's projector does not take",
        "Check its radius");
  }
  for (const int rays : {dense_run - 1, dense_run}) {
    constexpr double rounding = 1e-3;
    if (scan.stack[1] < rays || widest_gap + rounding > gap_in_run(rays)) continue;
    run = rays;
    const float furthest = static_cast<float>(rays - 1 - run_middle) * gap_in_run(rays);
    overreaches_ = {0, furthest, 0, furthest, 0, furthest};
  }
  for (int along = 0; along < 3; ++along) {
    of_axes_[along].begin = std::ssize(listed_views);
    for (int view = 0; view < std::ssize(views); ++view) {
      if (!slopes[view][along]) continue;
      listed_views.push_back(view);
      listed_slopes_.push_back(*slopes[view][along]);
    }
    of_axes_[along].end = std::ssize(listed_views);
  }
}

bool Tiling::widen_to(const std::array<float, 6>& reaches) {
  // Even the narrowest classes need so many cells, and a window of fewer than three is not worth its halo.
  constexpr float least_cells = 7 + 3;
  run = 1;
  bool fits = true;
  for (size_t at = 0; at < reaches.size(); ++at) {
    overreaches_[at] = std::max(reaches[at] - 1, 0.0F);
    fits = fits &&
           least_cells + 2 * std::ceil(overreaches_[at]) <= static_cast<float>(at % 2 == 0 ? tile_width_ : tile_rows);
  }
  return fits;
}

std::vector<RayClass> Tiling::classes_of(Range some) const {
  std::vector<RayClass> classes;
  for (int along = 0; along < 3; ++along) {
    const auto place_of = [&](int64_t view) {
      const auto first = listed_views.begin();
      return std::lower_bound(first + of_axes_[along].begin, first + of_axes_[along].end, view) - first;
    };
    const Range listed{place_of(some.begin), place_of(some.end)};
    if (listed.empty()) continue;
    const std::span<const SlopeBounds> slopes = std::span(listed_slopes_).subspan(listed.begin, listed.size());
    const auto cut = [&](int side) {
      Interval all;
      for (const SlopeBounds& own : slopes) all.add(own[side].low), all.add(own[side].high);
      return sides_for(all, size_[side_axis(along, side)], side == 0 ? tile_width_ : tile_rows,
                       overreaches_[2 * along + side]);
    };
    const std::vector<TileSide> level = cut(0), upright = cut(1);
    for (const TileSide& a : level) {
      for (const TileSide& b : upright) {
        const auto has_rays = [&](const SlopeBounds& own) {
          return own[0].low < a.slope_limit && own[0].high >= a.least_slope && own[1].low < b.slope_limit &&
                 own[1].high >= b.least_slope;
        };
        const auto first = std::ranges::find_if(slopes, has_rays);
        const auto end = std::find_if(slopes.rbegin(), slopes.rend(), has_rays).base();
        if (first < end)
          classes.push_back({along,
                             {a, b},
                             static_cast<int>(listed.begin + (first - slopes.begin())),
                             static_cast<int>(end - first)});
      }
    }
  }
  return classes;
}

RayClass Tiling::narrowed(RayClass kind, int multiprocessors) const {
  const auto choices = [](const TileSide& widest) {
    std::vector<TileSide> sides{widest};
    for (TileSide side = widest; --side.width > 0 && side.windows_apart() == widest.windows_apart();) {
      side.count = static_cast<int>(divide_up(side.end - side.begin, side.width));
      if (side.count > sides.back().count) sides.push_back(side);
    }
    for (TileSide& side : sides) side.width = static_cast<int>(divide_up(side.end - side.begin, side.count));
    return sides;
  };
  const auto launched = [](const TileSide& side) { return divide_up(side.count, side.windows_apart()); };
  const int64_t most_tiles = multiprocessors / divide_up(size_[kind.along], tile_planes);
  const std::vector<TileSide> uprights = choices(kind.sides[1]);
  for (const TileSide& a : choices(kind.sides[0])) {
    for (const TileSide& b : uprights) {
      if (launched(a) * launched(b) <= most_tiles && a.width * b.width < kind.sides[0].width * kind.sides[1].width)
        kind.sides[0] = a, kind.sides[1] = b;
    }
  }
  return kind;
}

}  // namespace twinvox::cuda

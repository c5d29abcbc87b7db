#pragma once

#include <atomic>

#include "backend/ct_operations.h"
#include "core/interval.h"
#include "core/parallel.h"
#include "cpu/ct/kept_pages.h"
#include "cpu/ct/plane_group.h"

// Projects views of any pose. The rays of some views are sorted by the axis that they run along, and go through the
// volume a few planes at a time. Those planes are first copied into the layout that a kernel likes.

namespace twinvox::cpu {

/// Some rays of one view, which lie close together and cross the same planes.
template <typename Item>
struct Bundle {
  std::vector<Item> items;
  Interval planes, lines;  ///< Those that the rays may touch.
};

/// A part of a view, with a bundle for each pair of axes `along` and a.
template <typename Item>
struct Tile {
  static constexpr int orientations = 6;
  static int along_of(int orientation) { return orientation / 2; }
  static int a_of(int orientation) { return (along_of(orientation) + 1 + orientation % 2) % 3; }
  Bundle<Item>& bundle(int along, int a) { return bundles[2 * along + (a == (along + 1) % 3 ? 0 : 1)]; }

  int64_t view = 0;
  Range columns, rows;
  std::array<Bundle<Item>, orientations> bundles;
};

/// The Kernel has a type Item for one or more rays, their `bytes_per_pixel`, the `least_planes` of a group that it does
/// well with, and these static functions:
///
///     trace(task, tile)              Fills the tile's bundles; for the transpose, with the pixels' values.
///     floats(group)                  The size of the group's copy.
///     load(group, voxels, band)      Fills the part of the copy that belongs to a band of the group's lines.
///     sum(group, items)              Adds what the rays find in the copy to their values.
///     finish(items, pixels)          Writes those sums.
///     spread(group, items)           The transpose of sum().
///     unload(group, band, voxels)    The transpose of load(), which adds to the volume.
template <typename Kernel>
class PlaneSweep {
 public:
  PlaneSweep(const Projection& task, KeptPages& scratch) : task_(task), scratch_(scratch) {}

  void apply(std::span<const int64_t> views) {
    // Each batch copies the volume, so it is as large as a share of the volume's memory allows.
    constexpr int64_t least_bytes = 4 << 20;
    const int64_t view_bytes = Kernel::bytes_per_pixel * task_.stack[0] * task_.stack[1];
    const int64_t batch = std::max<int64_t>(std::max(least_bytes, volume_bytes() / 4) / view_bytes, 1);
    for (const Range part : split({0, std::ssize(views)}, batch)) {
      trace(views.subspan(part.begin, part.size()));
      for (int orientation = 0; orientation < KernelTile::orientations; ++orientation) sweep(orientation);
      if (!task_.transposed) parallel_for(std::ssize(tiles_), [&](int64_t at) { finish(tiles_[at]); });
    }
  }

 private:
  using KernelTile = Tile<typename Kernel::Item>;
  using Bundles = std::vector<Bundle<typename Kernel::Item>*>;

  int64_t volume_bytes() const { return 4 * task_.frame.size[0] * task_.frame.size[1] * task_.frame.size[2]; }

  /// The same tile of neighbouring views crosses much the same voxels, so those follow each other.
  void trace(std::span<const int64_t> views) {
    constexpr int64_t tile_pixels = 512, tile_rows = 16;  // What it reads of a group stays in the second cache.
    const std::vector<Range> rows = split({0, task_.stack[1]}, tile_rows);
    const std::vector<Range> columns =
        split({0, task_.stack[0]}, round_up(tile_pixels / rows[0].size(), tile_pixels / tile_rows));
    tiles_.resize(rows.size() * columns.size() * views.size());
    parallel_for(std::ssize(tiles_), [&](int64_t at) {
      KernelTile& tile = tiles_[at];
      const int64_t place = at / std::ssize(views);
      tile.view = views[at % std::ssize(views)];
      tile.columns = columns[place % std::ssize(columns)];
      tile.rows = rows[place / std::ssize(columns)];
      for (auto& bundle : tile.bundles) {
        if (bundle.items.empty()) bundle.items = std::vector<typename Kernel::Item>();  // Frees what is not in use.
        bundle.items.clear();
        bundle.planes = bundle.lines = {};
      }
      Kernel::trace(task_, tile);
    });
  }

  void finish(const KernelTile& tile) const {
    for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
      std::fill_n(&task_.output[(tile.view * task_.stack[1] + row) * task_.stack[0] + tile.columns.begin],
                  tile.columns.size(), 0.0F);
    }
    for (const auto& bundle : tile.bundles) Kernel::finish(bundle.items, task_.output.data());
  }

  /// Takes only the planes and lines that the batch sees, which on a helix are few.
  void sweep(int orientation) {
    Bundles bundles;
    Interval planes, lines;
    for (KernelTile& tile : tiles_) {
      auto& bundle = tile.bundles[orientation];
      if (bundle.items.empty()) continue;
      bundles.push_back(&bundle);
      planes.add(bundle.planes.low), planes.add(bundle.planes.high);
      lines.add(bundle.lines.low), lines.add(bundle.lines.high);
    }
    if (bundles.empty()) return;
    const auto within = [](Range whole, const Interval& seen) {
      const auto held = [&](double index) {
        return static_cast<int64_t>(std::clamp(index, 0.0, static_cast<double>(whole.end)));
      };
      return Range{held(seen.low), held(seen.high + 1)};
    };
    PlaneGroup all(task_.frame, KernelTile::along_of(orientation), KernelTile::a_of(orientation));
    all.planes = within(all.planes, planes);
    if (all.planes.empty()) return;
    for (const Range band : split(within(all.lines, lines), divide_up(PlaneGroup::most_area, all.width))) {
      all.lines = band;
      task_.transposed ? spread(all, bundles) : sum(all, bundles);
    }
  }

  static bool crosses(const Bundle<typename Kernel::Item>& bundle, const PlaneGroup& group) {
    const auto meets = [](const Interval& seen, Range own) {
      return seen.high >= static_cast<double>(own.begin) && seen.low < static_cast<double>(own.end);
    };
    return meets(bundle.planes, group.planes) && meets(bundle.lines, group.lines);
  }

  void sum(const PlaneGroup& all, const Bundles& bundles) {
    constexpr int64_t task_bundles = 4;  // Enough to be worth a thread's waking.
    const std::vector<Range> bands = split(all.lines, PlaneGroup::band_lines);
    const std::vector<Range> parts = split({0, std::ssize(bundles)}, task_bundles);
    PlaneGroup group = all;
    for (const Range planes : split(all.planes, PlaneGroup::most_planes)) {
      group.planes = planes;
      group.copy = scratch_.floats(Kernel::floats(group));
      parallel_for(std::ssize(bands), [&](int64_t band) { Kernel::load(group, task_.input.data(), bands[band]); });
      parallel_for(std::ssize(parts), [&](int64_t part) {
        for (int64_t at = parts[part].begin; at < parts[part].end; ++at)
          if (crosses(*bundles[at], group)) Kernel::sum(group, bundles[at]->items);
      });
    }
  }

  /// Each task owns some planes, so a voxel gets its terms in one order however many threads there are.
  void spread(const PlaneGroup& all, const Bundles& bundles) {
    // The threads' copies take no more than the volume does, unless that is small.
    constexpr int64_t least_bytes = 64 << 20, cache_line = 16;
    const int64_t room = std::max(least_bytes, volume_bytes()) / 4, threads = thread_count();
    const auto floats = [&](int64_t planes) {
      PlaneGroup group = all;
      group.planes = {0, planes};
      return round_up(Kernel::floats(group), cache_line);
    };
    int64_t depth = PlaneGroup::most_planes;
    while (depth > Kernel::least_planes && (depth * threads > all.planes.size() || floats(depth) * threads > room))
      depth /= 2;
    const std::vector<Range> parts = split(all.planes, depth), bands = split(all.lines, PlaneGroup::band_lines);
    const int64_t each = floats(parts[0].size());
    const int64_t workers = std::clamp<int64_t>(room / each, 1, std::min(threads, std::ssize(parts)));
    float* const copies = scratch_.floats(workers * each);
    std::atomic<size_t> next = 0;
    parallel_for(workers, [&](int64_t worker) {
      PlaneGroup group = all;
      group.copy = copies + worker * each;
      for (size_t part = next++; part < parts.size(); part = next++) {
        group.planes = parts[part];
        std::fill_n(group.copy, Kernel::floats(group), 0.0F);
        for (const auto* bundle : bundles)
          if (crosses(*bundle, group)) Kernel::spread(group, bundle->items);
        for (const Range band : bands) Kernel::unload(group, band, task_.output.data());
      }
    });
  }

  const Projection& task_;
  KeptPages& scratch_;
  std::vector<KernelTile> tiles_;
};

}  // namespace twinvox::cpu

#include "cpu/ct/fdk_pipeline.h"

#include <algorithm>

#include "core/interval.h"
#include "core/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/backproject.cpp"
#include <hwy/foreach_target.h>

#include "cpu/ct/tilted_line_inl.h"
#include "cpu/ct/upright_line_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_x = UprightLines::most, tile_z = 8;
constexpr int prefetched_rows = 16;

/// Brings the pixels that a tile sees of a view into the cache. They are short runs, which the processor does not
/// foresee.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const Image& image, const PixelMap& map, const Box& tile) : pitch_(image.pitch) {
    Interval u, v;
    for (int corner = 0; corner < 8; ++corner) {
      const auto end = [&](int axis) { return (corner >> axis) % 2 == 0 ? tile[axis].begin : tile[axis].end - 1; };
      const Vec3 index = to_vector({end(0), end(1), end(2)});
      const double magnification = 1 / std::max<double>(map.w(index), min_depth);
      u.add(map.u(index) * magnification), v.add(map.v(index) * magnification);
    }
    const auto within = [](double pixel, int count) {
      return static_cast<int64_t>(std::clamp<double>(pixel, 0, count));
    };
    const Range columns{within(u.low, image.columns), within(u.high + 2, image.columns)};
    // With more, most columns lie between the lines.
    if (columns.size() > int64_t{4} * (tile_x + tile_z)) return;
    const Range rows{within(v.low, image.rows), within(v.high + 2, image.rows)};
    next_ = image.column(columns.begin) + rows.begin;
    columns_ = columns.size(), rows_ = rows.size(), share_ = divide_up(columns_, tile[2].size());
  }

  /// Fetches the share of one row of the tile's lines.
  void advance() {
    constexpr int cache_line_floats = 16;
    for (int64_t done = 0; done < share_ && columns_ > 0; ++done, --columns_, next_ += pitch_)
      for (int64_t row = 0; row < rows_; row += cache_line_floats) __builtin_prefetch(next_ + row, 0, 2);
  }

 private:
  const float* next_ = nullptr;
  int64_t pitch_ = 0, columns_ = 0, rows_ = 0, share_ = 0;
};

void backproject_tile(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                      const float* filtered, const Box& tile, float* voxels) {
  const auto slices = static_cast<int>(round_up(tile[1].size(), lanes()));
  // The extra vector keeps the lines of a tile from sharing cache sets.
  const int64_t line_stride = slices + most_lanes;
  HWY_ALIGN float sums[tile_x * tile_z * (tile_slices + most_lanes)];
  std::fill_n(sums, tile[0].size() * tile[2].size() * line_stride, 0.0F);
  UprightLines upright_lines(static_cast<int>(tile[0].size()), line_stride);

  const auto image_in = [&](int slot) {
    return Image{filtered + layout.view_offset(slot), layout.pitch, layout.columns,
                 static_cast<int>(slab.filtered_rows.size())};
  };
  for (int slot = 0; slot < std::ssize(views); ++slot) {
    const PixelMap& map = views[slot].pixel;
    const Image image = image_in(slot);
    Prefetcher next_view;
    if (slot + 1 < std::ssize(views)) next_view = {image_in(slot + 1), views[slot + 1].pixel, tile};
    const Vec3 per_x{map.u.slope.x, map.v.slope.x, map.w.slope.x};
    Line line{.step = {map.u.slope.y, map.v.slope.y, map.w.slope.y}, .slices = slices};
    const bool upright = is_upright(map), even_depth = has_even_depth(map);
    for (int64_t z = tile[2].begin; z < tile[2].end; ++z) {
      const Vec3 index = to_vector({tile[0].begin, tile[1].begin, z});
      line.start = {map.u(index), map.v(index), map.w(index)};
      line.sums = sums + (z - tile[2].begin) * tile[0].size() * line_stride;
      next_view.advance();
      if (upright && upright_lines.add(image, line, per_x)) continue;
      for (int64_t x = 0; x < tile[0].size(); ++x, line.start = line.start + per_x, line.sums += line_stride) {
        if (std::min(line.start.z, line.start.z + slices * line.step.z) <= min_depth) {
          add_voxel_by_voxel(image, line);
        } else {
          even_depth ? add_tilted<true>(image, line) : add_tilted<false>(image, line);
        }
      }
    }
  }

  for (int64_t z = 0; z < tile[2].size(); ++z) {
    for (int64_t y = 0; y < tile[1].size(); ++y) {
      float* row =
          voxels + slab.first_voxel + (tile[2].begin + z) * slab.stride[2] + (tile[1].begin + y) * slab.stride[1];
      // Rows lie far apart, and the processor does not foresee them.
      if (y + prefetched_rows < tile[1].size())
        __builtin_prefetch(row + prefetched_rows * slab.stride[1] + tile[0].begin * slab.stride[0], 1);
      for (int64_t x = 0; x < tile[0].size(); ++x) {
        row[(tile[0].begin + x) * slab.stride[0]] += sums[(z * tile[0].size() + x) * line_stride + y];
      }
    }
  }
}

}  // namespace

void backproject(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout, const float* filtered,
                 float* voxels) {
  const int64_t thickness = round_up(divide_up(slab.size[1], divide_up(slab.size[1], tile_slices)), most_lanes);
  const auto xs = split({0, slab.size[0]}, tile_x), ys = split({0, slab.size[1]}, thickness);
  const auto zs = split({0, slab.size[2]}, tile_z);
  parallel_for(std::ssize(xs) * std::ssize(zs) * std::ssize(ys), [&](int64_t index) {
    const Box tile{xs[index % xs.size()], ys[index / xs.size() / zs.size()], zs[index / xs.size() % zs.size()]};
    backproject_tile(slab, views, layout, filtered, tile, voxels);
  });
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(backproject);

void backproject(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout, const float* filtered,
                 float* voxels) {
  HWY_DYNAMIC_DISPATCH(backproject)(slab, views, layout, filtered, voxels);
}

}  // namespace twinvox::cpu
#endif

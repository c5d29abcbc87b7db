#include "cpu/ct/fdk_pipeline.h"

#include <algorithm>

#include "core/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/backproject.cpp"
#include <hwy/foreach_target.h>

#include "cpu/ct/tilted_line_inl.h"
#include "cpu/ct/upright_line_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_x = 16, tile_z = 8;
constexpr int prefetched_rows = 16;

void backproject_tile(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                      const float* filtered, const Box& tile, float* voxels) {
  const auto slices = static_cast<int>(round_up(tile[1].size(), lanes()));
  // The extra vector keeps the lines of a tile from sharing cache sets.
  const int64_t line_stride = slices + most_lanes;
  HWY_ALIGN float sums[tile_x * tile_z * (tile_slices + most_lanes)];
  std::fill_n(sums, tile[0].size() * tile[2].size() * line_stride, 0.0F);

  for (int slot = 0; slot < std::ssize(views); ++slot) {
    const PixelMap& map = views[slot].pixel;
    const Image image{filtered + layout.view_offset(slot), layout.pitch, layout.columns,
                      static_cast<int>(slab.filtered_rows.size())};
    const Vec3 per_x{map.u.slope.x, map.v.slope.x, map.w.slope.x};
    Line line{.step = {map.u.slope.y, map.v.slope.y, map.w.slope.y}, .slices = slices, .sums = sums};
    const bool upright = is_upright(map), even_depth = has_even_depth(map);
    for (int64_t z = tile[2].begin; z < tile[2].end; ++z) {
      const Vec3 index = to_vector({tile[0].begin, tile[1].begin, z});
      line.start = {map.u(index), map.v(index), map.w(index)};
      for (int64_t x = 0; x < tile[0].size(); ++x, line.start = line.start + per_x, line.sums += line_stride) {
        if (std::min(line.start.z, line.start.z + slices * line.step.z) <= min_depth) {
          add_voxel_by_voxel(image, line);
        } else if (!upright || !add_upright(image, line)) {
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

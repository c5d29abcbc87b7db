#include "cpu/dwi/series_kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dwi/slice_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t tile = 256;
constexpr int group = 4;  // Products that share the load of one column.

/// Compared voxels, packed so that every lane has work.
struct Tile {
  float x[tile], y[tile], z[tile], dx[tile], dy[tile], dz[tile], density[tile], predicted[tile], observed[tile];
  HWY_ALIGN float columns[(column_count(max_field_terms) + group) * tile];
  int count = 0;

  HWY_INLINE void add(const ComparedVoxel& voxel) {
    x[count] = voxel.source.x, y[count] = voxel.source.y, z[count] = voxel.source.z;
    dx[count] = voxel.gradient.x, dy[count] = voxel.gradient.y, dz[count] = voxel.gradient.z;
    density[count] = voxel.density, predicted[count] = voxel.predicted, observed[count] = voxel.observed;
    ++count;
  }
};

template <int terms>
void fill_columns(const EpiWarp warp, Tile& t) {  // NOLINT(performance-unnecessary-value-param): cannot alias the tile.
  const int count = t.count;
  for (int i = 0; i < count; ++i) {
    const ComparedVoxel voxel{
        {t.x[i], t.y[i], t.z[i]}, {t.dx[i], t.dy[i], t.dz[i]}, t.density[i], t.predicted[i], t.observed[i]};
    write_columns<terms>(warp, voxel, &t.columns[i], tile);
  }
}

void add_products(const EpiWarp& warp, int terms, Tile& packed, double* sums) {
  with_field_terms(terms, [&]<int known>() HWY_ATTR { fill_columns<known>(warp, packed); });
  const hn::ScalableTag<float> lanes;
  const auto width = static_cast<int64_t>(hn::Lanes(lanes));
  const int64_t count = round_up(packed.count, width);
  const auto column_at = [&](int column) { return &packed.columns[column * tile]; };
  for (int column = 0; column < column_count(terms) + group; ++column) {
    std::fill(column_at(column) + (column < column_count(terms) ? packed.count : 0), column_at(column) + count, 0.0F);
  }
  for (int row = 0; row < column_count(terms); ++row) {
    for (int column = 0; column <= row; column += group) {
      hn::Vec<decltype(lanes)> products[group];
      for (auto& product : products) product = hn::Zero(lanes);
      for (int64_t at = 0; at < count; at += width) {
        const auto left = hn::Load(lanes, column_at(row) + at);
        for (int k = 0; k < group; ++k) {
          products[k] = hn::MulAdd(left, hn::Load(lanes, column_at(column + k) + at), products[k]);
        }
      }
      for (int k = 0; k < group && column + k <= row; ++k) {
        sums[product_of(row, column + k)] += hn::GetLane(hn::SumOfLanes(lanes, products[k]));
      }
    }
  }
  packed.count = 0;
}

void sum_slice(const CentredGrid& grid, const EpiWarp& warp, const ComparedVolume& volume, int z, int terms,
               float* products) {
  double sums[product_count(max_field_terms)] = {};
  Tile packed;
  for (int y = 0; y < grid.size.y; ++y) {
    const std::uint8_t* compared = volume.compared + offset_of({0, y, z}, grid.size);
    for (int x = 0; x < grid.size.x; ++x) {
      if (compared[x] == 0) continue;
      const ComparedVoxel voxel = comparison_at(warp, grid, volume, {x, y, z});
      if (voxel.is_usable()) packed.add(voxel);
      if (packed.count == tile) add_products(warp, terms, packed, sums);
    }
  }
  if (packed.count > 0) add_products(warp, terms, packed, sums);
  std::copy_n(sums, product_count(terms), products);
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(sum_slice);

void sum_slice_products(const CentredGrid& grid, const EpiWarp& warp, const ComparedVolume& volume, int z, int terms,
                        float* products) {
  HWY_DYNAMIC_DISPATCH(sum_slice)(grid, warp, volume, z, terms, products);
}

}  // namespace twinvox::cpu
#endif

#include "cpu/dwi/series_kernels.h"

#include <algorithm>

#include "core/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dwi/across_volumes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void fill_slice(const SeriesView& series, const Correction& correction, std::span<const int> groups, int group, int z,
                float* working, float* mean) {
  const CentredGrid grid = series.grid;
  const int64_t voxels = grid.slice_voxels();
  std::vector<float> all(voxels), seen(voxels), seers(voxels);
  std::vector<int64_t> partial;
  float members = 0;
  const auto slice_of = [&](int64_t n) { return working + n * grid.voxels() + z * voxels; };
  for (int64_t n = 0; n < series.volumes; ++n) {
    if (groups[n] != group) continue;
    const EpiWarp warp = correction.warps[n];
    int unseen = 0;
    for (int y = 0; y < grid.size.y; ++y) {
      const int64_t row = int64_t{y} * grid.size.x;
      const float* values = slice_of(n) + row;
      for (int x = 0; x < grid.size.x; ++x) {
        const bool saw = sees(warp, grid, {x, y, z});
        const float weight = saw ? 1.0F : 0.0F, value = values[x];
        unseen |= static_cast<int>(!saw);
        all[row + x] += value;
        seen[row + x] += weight * value;
        seers[row + x] += weight;
      }
    }
    if (unseen != 0) partial.push_back(n);
    ++members;
  }
  for (int64_t at = 0; at < voxels; ++at) mean[at] = seers[at] > 0 ? seen[at] / seers[at] : all[at] / members;
  for (const int64_t n : partial) {
    const EpiWarp warp = correction.warps[n];
    for (int y = 0; y < grid.size.y; ++y) {
      const int64_t row = int64_t{y} * grid.size.x;
      float* values = slice_of(n) + row;
      for (int x = 0; x < grid.size.x; ++x) {
        const float value = values[x], stand_in = mean[row + x];
        values[x] = sees(warp, grid, {x, y, z}) ? value : stand_in;
      }
    }
  }
}

void mix_voxels(const SeriesView& series, int reach, const float* weights, Range voxels, float* working) {
  const hn::ScalableTag<float> lanes;
  constexpr int rows = 4, vectors = 2;
  const auto width = static_cast<int64_t>(hn::Lanes(lanes));
  const int64_t block = vectors * width, volumes = series.volumes, pitch = series.grid.voxels();
  const int64_t span = round_up(voxels.size(), block);

  // Copying long runs in and out spares the products a cache miss for every volume.
  thread_local std::vector<float> in, out;
  in.resize(volumes * span);
  out.resize(round_up(volumes, rows) * span);
  const auto is_idle = [&](int64_t first, int64_t count) {
    return std::ranges::min(series.mask_distance.subspan(voxels.begin + first, count)) > reach;
  };
  if (is_idle(0, voxels.size())) return;
  for (int64_t n = 0; n < volumes; ++n) {
    std::copy_n(working + n * pitch + voxels.begin, voxels.size(), &in[n * span]);
    std::fill_n(&out[n * span], span, 0.0F);
  }
  for (int64_t first = 0; first < span; first += block) {
    if (is_idle(first, std::min(block, voxels.size() - first))) continue;
    for (int64_t row = 0; row < volumes; row += rows) {
      hn::Vec<decltype(lanes)> sums[rows][vectors];
      const float* row_weights[rows];
      for (int r = 0; r < rows; ++r) {
        row_weights[r] = weights + std::min(row + r, volumes - 1) * volumes;
        for (auto& sum : sums[r]) sum = hn::Zero(lanes);
      }
      const float* values = &in[first];
      for (int64_t n = 0; n < volumes; ++n, values += span) {
        for (int r = 0; r < rows; ++r) {
          for (int v = 0; v < vectors; ++v) {
            sums[r][v] =
                hn::MulAdd(hn::Set(lanes, row_weights[r][n]), hn::LoadU(lanes, values + v * width), sums[r][v]);
          }
        }
      }
      for (int r = 0; r < rows; ++r) {
        for (int v = 0; v < vectors; ++v) hn::StoreU(sums[r][v], lanes, &out[(row + r) * span + first + v * width]);
      }
    }
  }
  for (int64_t n = 0; n < volumes; ++n) std::copy_n(&out[n * span], voxels.size(), working + n * pitch + voxels.begin);
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(fill_slice);
HWY_EXPORT(mix_voxels);

void fill_unseen(const SeriesView& series, const Correction& correction, std::span<const int> groups, float* working,
                 std::span<float> means) {
  const CentredGrid& grid = series.grid;
  parallel_for(std::ssize(means) / grid.slice_voxels(), [&](int64_t task) {
    const auto group = static_cast<int>(task / grid.size.z), z = static_cast<int>(task % grid.size.z);
    float* mean = &means[task * grid.slice_voxels()];
    HWY_DYNAMIC_DISPATCH(fill_slice)(series, correction, groups, group, z, working, mean);
  });
}

void mix_volumes(const SeriesView& series, int reach, std::span<const float> weights, float* working) {
  // Not a power of two, which would map every volume's run to the same cache sets.
  constexpr int64_t run_voxels = 288;
  const std::vector<Range> runs = split({0, series.grid.voxels()}, run_voxels);
  parallel_for(std::ssize(runs), [&](int64_t run) {
    HWY_DYNAMIC_DISPATCH(mix_voxels)(series, reach, weights.data(), runs[run], working);
  });
}

}  // namespace twinvox::cpu
#endif

#pragma once

#include <cfloat>

#include "cuda/ct/projector/shadow.cuh"

// The transpose adds whole numbers, whose sums are the same in any order. Each tile chooses its own unit for them, from
// the sizes of its pixels.

namespace twinvox::cuda {

/// They are in the order of the sizes, with NaN last.
__device__ __forceinline__ unsigned size_bits(float value) { return __float_as_uint(value) & 0x7FFFFFFF; }

/// The sizes of the pixels in a square of a view, as the bits of floats.
struct PatchSizes {
  static constexpr int side = warp_threads, mantissa_bits = 23;

  unsigned largest;
  unsigned exponents : 20, count : 12;  ///< Their sum and their number, leaving out zeros.
};

/// One warp for each patch.
__global__ void measure_patches(const float* __restrict__ pixels, int columns, int rows, int64_t count,
                                PatchSizes* __restrict__ patches) {
  const int64_t patch = int64_t{blockIdx.x} * warp_count() + warp_index();
  if (patch >= count) return;
  const int64_t across = divide_up(columns, PatchSizes::side), down = divide_up(rows, PatchSizes::side);
  const auto column = static_cast<int>(patch % across * PatchSizes::side) + lane_index();
  const auto first_row = static_cast<int>(patch / across % down * PatchSizes::side);
  const float* first = pixels + (patch / across / down * rows + first_row) * columns + column;
  unsigned largest = 0, exponents = 0, sized = 0;
#pragma unroll 16
  for (int row = 0; row < PatchSizes::side; ++row) {
    const bool is_present = column < columns && first_row + row < rows;
    const unsigned size = is_present ? size_bits(first[int64_t{row} * columns]) : 0;
    largest = max(largest, size), exponents += size >> PatchSizes::mantissa_bits, sized += size > 0 ? 1 : 0;
  }
  for (int apart = 1; apart < warp_threads; apart *= 2) {
    largest = max(largest, __shfl_xor_sync(whole_warp, largest, apart));
    exponents += __shfl_xor_sync(whole_warp, exponents, apart), sized += __shfl_xor_sync(whole_warp, sized, apart);
  }
  if (lane_index() == 0) patches[patch] = {largest, exponents, sized};
}

/// What the shadows of a tile hold.
struct ShadowSizes {
  unsigned largest;
  unsigned exponents, count;  ///< The sum of the mean exponents, and the shadows that are not all zeros.
  /// What all the views, and any one of them, give a voxel at most, in steps of a ray. The first may have overflowed.
  unsigned weights, heaviest;

  __device__ __forceinline__ float most_weight() const {
    return heaviest < UINT32_MAX / most_shadows ? static_cast<float>(weights)
                                                : static_cast<float>(heaviest) * static_cast<float>(count);
  }
};

template <int Run>
__device__ __forceinline__ void add_sizes(const TiledScan& scan, const Shadow& shadow, const PatchSizes* patches,
                                          ShadowSizes& sizes) {
  constexpr int side = PatchSizes::side;
  const int64_t across = divide_up(scan.columns, side), down = divide_up(scan.rows, side);
  const int run = scan.run_rays<Run>();
  const int last_row = min((shadow.first_row + shadow.count / shadow.width) * run, scan.rows) - 1;
  unsigned largest = 0;
  float exponents = 0, count = 0;
  for (int row = shadow.first_row * run / side; row <= last_row / side; ++row) {
    const PatchSizes* line = patches + ((shadow.view - scan.first_view) * down + row) * across;
    for (int column = shadow.first_column / side; column <= (shadow.first_column + shadow.width - 1) / side; ++column) {
      const PatchSizes patch = line[column];
      largest = max(largest, patch.largest);
      exponents += static_cast<float>(patch.exponents);
      count += static_cast<float>(patch.count);
    }
  }
  if (largest == 0) return;
  const TiledView& view = scan.views[shadow.view];
  const float rays = static_cast<float>(shadow.count) * static_cast<float>(run);
  const auto weight =
      static_cast<unsigned>(ceilf(fminf(view.most_weight(fabsf(shadow.last_ahead) - half_layer - 1), rays)));
  atomicMax(&sizes.largest, largest);
  atomicAdd(&sizes.exponents, static_cast<unsigned>(rintf(exponents * reciprocal(count)))), atomicAdd(&sizes.count, 1U);
  atomicAdd(&sizes.weights, weight), atomicMax(&sizes.heaviest, weight);
}

/// A few pixels may dwarf the rest, as in SART those do whose rays graze the volume. So the pixels are sorted into
/// bands of sizes, and each band has a pass and a unit of its own.
class SizeBands {
 public:
  __device__ __forceinline__ explicit SizeBands(const ShadowSizes& sizes) : largest_(sizes.largest) {
    constexpr int band_bits = 7, most_bands = 4;
    const auto excess = static_cast<int>((sizes.largest >> PatchSizes::mantissa_bits) - sizes.exponents / sizes.count);
    count_ = min(max((excess + band_bits - 1) / band_bits, 1), most_bands);
    depth_ = excess / count_ << PatchSizes::mantissa_bits;
  }

  __device__ __forceinline__ int count() const { return count_; }
  __device__ __forceinline__ bool holds(int band, unsigned size) const {
    return size <= top(band) && size > (band + 1 < count_ ? top(band + 1) : 0);
  }
  /// No pixel of the band is larger. If one is not finite, nor is this, and so nor are the tile's sums.
  __device__ __forceinline__ float scale(int band) const {
    return __uint_as_float(min(max(top(band), size_bits(FLT_MIN)), size_bits(INFINITY)));
  }

 private:
  __device__ __forceinline__ unsigned top(int band) const { return largest_ - band * depth_; }

  unsigned largest_, depth_;
  int count_;
};

}  // namespace twinvox::cuda

#pragma once

#include "cuda/ct/projector/shadow.cuh"

namespace twinvox::cuda {

/// One of Joseph's rays through a tile, or a run of rays above each other.
template <int Run>
class JosephCourse {
 public:
  static constexpr int run = Run;
  /// Of what a ray spreads on one plane. Adding floor_bias rounds no larger number.
  static constexpr float most_spread = 0x1p22F / (Run == 1 ? 1 : Run + 1);

  __device__ __forceinline__ JosephCourse(const TiledScan& scan, const Tile& tile, const Shadow& shadow, int column,
                                          int row) {
    const TileRay ray = ray_of(scan, tile, shadow, column, row);
    first_ = ray.per_along > 0 ? shadow.first_ahead : -INFINITY;
    last_ = ray.per_along > 0 ? INFINITY : shadow.last_ahead;
#pragma unroll
    for (int side = 0; side < 2; ++side)
      at_middle_[side] = ray.crossing[side] - static_cast<float>(tile.centre(side)), slopes_[side] = ray.slope[side];
    const float fan = shadow.slopes[1].row * ray.per_along;
    if constexpr (Run > 1) at_middle_[2] = shadow.crossings[1].row * ray.per_along, slopes_[2] = fan;
#pragma unroll
    for (int n = 0; n < Run; ++n)
      steps_[n] = step_of(scan, tile.kind.along, slopes_[0], Run == 1 ? slopes_[1] : slopes_[1] + (n - 1) * fan);
  }

  __device__ __forceinline__ void sum(const PlaneOrder& planes, float (&sums)[Run]) const {
    float shared = 0, own[Run] = {};
    each_crossing(planes, [&](const Crossing& at) {
      const auto blend = [&](unsigned address) {
        const float near = load_shared(address);
        return fmaf(at.s, load_shared(address + next_column) - near, near);
      };
      const float here = blend(at.address), above = blend(at.address + next_row);
      shared += here;
      if constexpr (Run == 1) {
        own[0] = fmaf(at.t[0], above - here, own[0]);
      } else {
        // Twice the interpolation between three rows is 2 here + odd × t + even × |t|.
        const float below = blend(at.address - next_row), odd = above - below, even = fmaf(-2, here, above + below);
#pragma unroll
        for (int n = 0; n < Run; ++n) own[n] = fmaf(at.t[n], odd, fmaf(fabsf(at.t[n]), even, own[n]));
      }
    });
#pragma unroll
    for (int n = 0; n < Run; ++n) sums[n] = steps_[n] * fmaf(Run == 1 ? 1 : 0.5F, own[n], shared);
  }

  __device__ __forceinline__ void spread(const PlaneOrder& planes, const float (&pixels)[Run], float gain) const {
    float given[Run], whole = 0;
#pragma unroll
    for (int n = 0; n < Run; ++n) whole += given[n] = pixels[n] * (steps_[n] * gain);
    const float biased_whole = __fadd_rn(whole, floor_bias), rounded = biased_whole - floor_bias;
    each_crossing(planes, [&](const Crossing& at) {
      // The value's bits are those of its sum with floor_bias.
      const auto add = [&](unsigned address, float value, unsigned bits) {
        const unsigned second = __float_as_uint(fmaf(value, at.s, floor_bias));
        add_shared(address, bits - second);
        add_shared(address + next_column, second - floor_bias_bits);
      };
      if constexpr (Run == 1) {
        const float biased = fmaf(rounded, at.t[0], floor_bias), above = biased - floor_bias;
        add(at.address + next_row, above, __float_as_uint(biased));
        add(at.address, rounded - above, __float_as_uint(biased_whole) + floor_bias_bits - __float_as_uint(biased));
      } else {
        float odd = 0, even = 0;
#pragma unroll
        for (int n = 0; n < Run; ++n)
          odd = fmaf(0.5F * given[n], at.t[n], odd), even = fmaf(0.5F * given[n], fabsf(at.t[n]), even);
        const float rows[3] = {even - odd, fmaf(-2, even, whole), even + odd};
#pragma unroll
        for (int n = 0; n < 3; ++n)
          add(at.address + (n - 1) * next_row, rows[n], __float_as_uint(__fadd_rn(rows[n], floor_bias)));
      }
    });
  }

 private:
  /// Over the planes: the position on each side from the window's centre, and for a run how far its rays are apart.
  static constexpr int lines = Run == 1 ? 2 : 3;

  /// The cell before a ray, and the fractions beyond. For a run it is in the row nearest to the middle ray, from which
  /// each ray is less than one row away.
  struct Crossing {
    unsigned address;
    float s, t[Run];
  };

  template <typename Visit>
  __device__ __forceinline__ void each_crossing(const PlaneOrder& planes, const Visit& visit) const {
    planes.each(at_middle_, slopes_, first_, last_, [&](const float(&values)[lines], float origin) {
      const float a = floorf(values[0]), b = Run == 1 ? floorf(values[1]) : rintf(values[1]);
      Crossing at{cell_address(origin, a, b), values[0] - a, {}};
      at.t[Run / 2] = values[1] - b;
      if constexpr (Run > 1) at.t[0] = at.t[1] - values[2], at.t[2] = at.t[1] + values[2];
      visit(at);
    });
  }

  float at_middle_[lines], slopes_[lines], first_, last_, steps_[Run];
};

}  // namespace twinvox::cuda

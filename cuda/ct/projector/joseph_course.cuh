#pragma once

#include "cuda/ct/projector/shadow.cuh"

namespace twinvox::cuda {

/// What a single ray of Joseph's and a run of them share: the way of the middle ray through a tile.
template <int Lines>
class JosephWay {
 protected:
  __device__ __forceinline__ JosephWay(const TileRay& ray, const Tile& tile, const Shadow& shadow)
      : first_(ray.per_along > 0 ? shadow.first_ahead : -INFINITY),
        last_(ray.per_along > 0 ? INFINITY : shadow.last_ahead) {
#pragma unroll
    for (int side = 0; side < 2; ++side)
      at_middle_[side] = ray.crossing[side] - static_cast<float>(tile.centre(side)), slopes_[side] = ray.slope[side];
  }

  /// The cell before a point of a plane, and the fractions beyond.
  struct Crossing {
    __device__ __forceinline__ Crossing(float origin, float level, float upright) {
      const float a = floorf(level), b = floorf(upright);
      address = cell_address(origin, a, b), s = level - a, t = upright - b;
    }

    /// Interpolates along a row, which counts from the cell's.
    __device__ __forceinline__ float blend(int row) const {
      const float near = load_shared(address + row * next_row);
      return fmaf(s, load_shared(address + row * next_row + next_column) - near, near);
    }
    /// The transpose of that. `bits` are those of the value's sum with floor_bias.
    __device__ __forceinline__ void add(int row, float value, unsigned bits) const {
      const unsigned second = __float_as_uint(fmaf(value, s, floor_bias));
      add_shared(address + row * next_row, bits - second);
      add_shared(address + row * next_row + next_column, second - floor_bias_bits);
    }

    unsigned address;
    float s, t;
  };

  /// Over the planes: the position on each side from the window's centre, and whatever else a run needs.
  float at_middle_[Lines], slopes_[Lines], first_, last_;
};

/// One ray.
class JosephCourse : JosephWay<2> {
 public:
  static constexpr int run = 1;
  /// Of what a ray spreads on one plane. Adding floor_bias rounds no larger number.
  static constexpr float most_spread = 0x1p22F;

  __device__ __forceinline__ JosephCourse(const TiledScan& scan, const Tile& tile, const Shadow& shadow, int column,
                                          int row)
      : JosephWay(ray_of(scan, tile, shadow, column, row), tile, shadow),
        step_(step_of(scan, tile.kind.along, slopes_[0], slopes_[1])) {}

  __device__ __forceinline__ void sum(const PlaneOrder& planes, float (&sums)[run]) const {
    float lower = 0, rises = 0;
    planes.each(at_middle_, slopes_, first_, last_, [&](const float(&place)[2], float origin) {
      const Crossing at(origin, place[0], place[1]);
      const float here = at.blend(0);
      lower += here, rises = fmaf(at.t, at.blend(1) - here, rises);
    });
    sums[0] = step_ * (rises + lower);
  }

  __device__ __forceinline__ void spread(const PlaneOrder& planes, const float (&pixels)[run], float gain) const {
    const float biased_whole = __fadd_rn(pixels[0] * (step_ * gain), floor_bias), whole = biased_whole - floor_bias;
    planes.each(at_middle_, slopes_, first_, last_, [&](const float(&place)[2], float origin) {
      const Crossing at(origin, place[0], place[1]);
      const float biased = fmaf(whole, at.t, floor_bias), above = biased - floor_bias;
      at.add(1, above, __float_as_uint(biased));
      at.add(0, whole - above, __float_as_uint(biased_whole) + floor_bias_bits - __float_as_uint(biased));
    });
  }

 private:
  float step_;
};

/// Rays above each other that lie within one voxel of their centre, and so touch only the two rows around that and one
/// more on each side. Interpolation is a straight line through the first two, and a bend at each of them. Only the
/// lower half of the rays can pass the lower bend, and only the upper half the other.
class JosephRunCourse : JosephWay<3> {
 public:
  static constexpr int run = dense_run;
  static constexpr float most_spread = JosephCourse::most_spread / (run + 1);

  __device__ __forceinline__ JosephRunCourse(const TiledScan& scan, const Tile& tile, const Shadow& shadow, int column,
                                             int row)
      : JosephRunCourse(scan, tile, shadow, ray_of(scan, tile, shadow, column, row)) {}

  __device__ __forceinline__ void sum(const PlaneOrder& planes, float (&sums)[run]) const {
    float at_centre = 0, rises = 0, bends[run] = {};
    each_crossing(planes, [&](const Crossing& at, float half) {
      const float lower = at.blend(0), upper = at.blend(1), rise = upper - lower;
      const float below = at.blend(-1) - lower + rise, above = at.blend(2) - upper - rise;
      at_centre += fmaf(at.t, rise, lower), rises = fmaf(half, rise, rises);
#pragma unroll
      for (int n = 0; n < run; ++n) bends[n] = fmaf(beyond_bend(at, half, n), n < run / 2 ? below : above, bends[n]);
    });
#pragma unroll
    for (int n = 0; n < run; ++n) sums[n] = steps_[n] * (fmaf(scan_.run_offsets[n], rises, bends[n]) + at_centre);
  }

  __device__ __forceinline__ void spread(const PlaneOrder& planes, const float (&pixels)[run], float gain) const {
    float given[run], whole = 0, moment = 0;
#pragma unroll
    for (int n = 0; n < run; ++n) {
      whole += given[n] = pixels[n] * (steps_[n] * gain);
      moment = fmaf(given[n], scan_.run_offsets[n], moment);
    }
    each_crossing(planes, [&](const Crossing& at, float half) {
      float below = given[0] * beyond_bend(at, half, 0), above = given[run / 2] * beyond_bend(at, half, run / 2);
#pragma unroll
      for (int n = 1; n < run / 2; ++n) {
        below = fmaf(given[n], beyond_bend(at, half, n), below);
        above = fmaf(given[run / 2 + n], beyond_bend(at, half, run / 2 + n), above);
      }
      const float rise = fmaf(whole, at.t, fmaf(moment, half, below - above));
      const float rows[4] = {below, whole - rise - below, rise - above, above};
#pragma unroll
      for (int n = 0; n < 4; ++n) at.add(n - 1, rows[n], __float_as_uint(__fadd_rn(rows[n], floor_bias)));
    });
  }

 private:
  __device__ __forceinline__ JosephRunCourse(const TiledScan& scan, const Tile& tile, const Shadow& shadow,
                                             const TileRay& ray)
      : JosephWay(ray, tile, shadow),
        scan_(scan),
        to_centre_(static_cast<float>(shadow.row_order) * scan.middle_to_centre) {
    const float fan = shadow.slopes[1].row * ray.per_along,
                to_half = static_cast<float>(shadow.row_order) * scan.per_gap;
    at_middle_[2] = shadow.crossings[1].row * ray.per_along * to_half, slopes_[2] = fan * to_half;
#pragma unroll
    for (int n = 0; n < run; ++n)
      steps_[n] = step_of(scan, tile.kind.along, slopes_[0],
                          fmaf(static_cast<float>(row_in_run(scan, shadow, n)), fan, slopes_[1]));
  }

  /// Calls `visit` with the crossing of the run's centre, and half of its height.
  template <typename Visit>
  __device__ __forceinline__ void each_crossing(const PlaneOrder& planes, const Visit& visit) const {
    planes.each(at_middle_, slopes_, first_, last_, [&](const float(&place)[3], float origin) {
      const float half =
          __saturatef(place[2]);  // Beyond the volume a run may be higher, and must still stay in the tile.
      visit(Crossing(origin, place[0], fmaf(half, to_centre_, place[1])), half);
    });
  }

  /// How far a ray lies beyond the bend that it can pass; 0 if it does not.
  __device__ __forceinline__ float beyond_bend(const Crossing& at, float half, int n) const {
    return __saturatef(n < run / 2 ? fmaf(-half, scan_.run_offsets[n], -at.t)
                                   : fmaf(half, scan_.run_offsets[n], at.t - 1));
  }

  const TiledScan& scan_;
  float to_centre_, steps_[run];
};

}  // namespace twinvox::cuda

#pragma once

#include <cfloat>

#include "cuda/ct/projector/shadow.cuh"
#include "maths/footprint.h"

namespace twinvox::cuda {

__device__ __noinline__ Beam beam_at(const TiledScan& scan, int view, int column, int row) {
  return beam_of(beam_shape(scan.views[view].rays, scan.frame, column, row), scan.frame);
}

/// Raises each of the reaches, which are bits of floats, to what the beams of some views need.
__global__ void measure_beams(const TWINVOX_GRID_CONSTANT TiledScan scan, unsigned* reaches) {
  const auto pixel = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (pixel >= scan.columns * scan.rows) return;
  const Beam beam =
      beam_at(scan, scan.first_view + static_cast<int>(blockIdx.y), pixel % scan.columns, pixel / scan.columns);
  if (beam.first > beam.last) return;
  const int side = beam.a == level_axis(beam.along) ? 0 : 1;
  const auto raise = [&](int own_side, float reach) {
    unsigned* most = &reaches[2 * beam.along + own_side];
    if (__float_as_uint(reach) > *most) atomicMax(most, __float_as_uint(reach));
  };
  for (const int plane : {beam.first, beam.last}) {
    const Footprint footprint = beam.on(static_cast<float>(plane));
    raise(side, footprint.reach(0) + fabsf(footprint.shear) * footprint.reach(1));
    raise(1 - side, footprint.reach(1));
  }
}

/// A pixel's beam through a tile.
class FootprintCourse {
 public:
  static constexpr int run = 1;
  static constexpr float most_spread = FLT_MAX;

  __device__ __forceinline__ FootprintCourse(const TiledScan& scan, const Tile& tile, const Shadow& shadow, int column,
                                             int row)
      : beam_(beam_at(scan, shadow.view, column, row)), is_level_(beam_.a == level_axis(tile.kind.along)) {
    const float middle = tile.middle() + static_cast<float>(scan.frame.size[tile.kind.along] >> 1);
    first_ = static_cast<float>(beam_.first) - middle, last_ = static_cast<float>(beam_.last) - middle;
    // The halo is made for the very crossing by which the ray was found to belong here.
    const TileRay ray = ray_of(scan, tile, shadow, column, row);
    const float level = ray.crossing[0] - static_cast<float>(tile.centre(0)),
                upright = ray.crossing[1] - static_cast<float>(tile.centre(1));
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      beam_.at_zero[own] = is_level_ == (own == 0) ? level : upright;
      beam_.slope[own] = is_level_ == (own == 0) ? ray.slope[0] : ray.slope[1];
      beam_.width_at_zero[own] += beam_.widening[own] * middle;
    }
  }

  __device__ __forceinline__ void sum(const PlaneOrder& planes, float (&sums)[1]) const {
    float sum = 0;
    each_cell(planes, 1, [&](unsigned address, float weight) { sum = fmaf(weight, load_shared(address), sum); });
    sums[0] = sum * beam_.step;
  }

  __device__ __forceinline__ void spread(const PlaneOrder& planes, const float (&pixels)[1], float gain) const {
    each_cell(planes, pixels[0] * (beam_.step * gain),
              [](unsigned address, float value) { add_shared(address, __float2int_rn(value)); });
  }

 private:
  /// Calls `visit(address, share)` with each cell's share of a value that every plane gets.
  template <typename Visit>
  __device__ __forceinline__ void each_cell(const PlaneOrder& planes, float value, const Visit& visit) const {
    planes.each_between(first_, last_, [&](float plane, float origin) {
      const Footprint footprint = beam_.on(plane);
      const float per_area = reciprocal(footprint.area()), top = footprint.centre[1] + footprint.reach(1);
#pragma unroll 1
      for (float j = ceilf(footprint.centre[1] - footprint.reach(1)); j < top; ++j) {
        const float of_line = Footprint::overlap(footprint.centre[1], footprint.width[1], j) * per_area * value;
        const float centre = footprint.centre_on(j), end = centre + footprint.reach(0);
        float i = ceilf(centre - footprint.reach(0));
        unsigned address = cell_address(origin, is_level_ ? i : j, is_level_ ? j : i);
        const unsigned next = is_level_ ? next_column : next_row;
        // Three cells at a time need not wait for each other. One beyond the footprint has no share, and no place.
        constexpr int together = 3;
#pragma unroll 1
        for (; i < end; i += together, address += together * next) {
#pragma unroll
          for (int n = 0; n < together; ++n) {
            const bool is_inside = n == 0 || i + n < end;
            visit(is_inside ? address + n * next : address,
                  is_inside ? of_line * Footprint::overlap(centre, footprint.width[0], i + n) : 0);
          }
        }
      }
    });
  }

  Beam beam_;
  bool is_level_;  // Whether its side a is the tile's level one.
  float first_, last_;
};

}  // namespace twinvox::cuda

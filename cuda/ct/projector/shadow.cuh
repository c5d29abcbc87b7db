#pragma once

#include "cuda/ct/projector/tile.cuh"

// Which rays of a view belong to a tile.

/// Spares the copy of a kernel's argument whose address is taken, on the cards that can.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define TWINVOX_GRID_CONSTANT
#else
#define TWINVOX_GRID_CONSTANT __grid_constant__
#endif

namespace twinvox::cuda {

struct TiledScan {
  VoxelFrame frame;
  Mat3 to_world;      ///< The inverse of the frame's matrix.
  float steps[3][3];  ///< Its columns.
  const TiledView* views;
  const int* listed_views;
  int columns, rows;
  int first_view;  ///< The one with which the pixels begin.
  bool is_bent;    ///< Whether any detector is a cylinder.

  int run = 1;  ///< The rays that a thread takes together.
  /// From the lowest ray of a run to the highest: where each lies from the run's centre, in halves of its height.
  float run_offsets[dense_run] = {};
  float per_gap = 0;           ///< Takes the gap between two rays to half of the run's height.
  float middle_to_centre = 0;  ///< In those halves too.

  /// For kernels that take single rays, or else runs of up to `Run`.
  template <int Run>
  __device__ __forceinline__ int run_rays() const {
    return Run == 1 ? 1 : run;
  }
};

struct FlatTerms {
  float constant, column, row;

  __device__ __forceinline__ float operator()(float u, float v) const {
    return fmaf(u, column, fmaf(v, row, constant));
  }
};

/// A rectangle of pixels that holds a tile's rays in one view. With runs, it counts those in place of rows.
struct alignas(16) Shadow {
  int count, width;
  unsigned per_width;  ///< Its inverse, as a share of 2³².
  int first_column, first_row, view;
  float first_ahead, last_ahead;  ///< The planes at which a ray that goes up, or down, starts.
  int origin[2], row_order;
  FlatTerms along, slopes[2], crossings[2];  ///< The last four are to be divided by the first.
};

/// Where a ray crosses a tile's middle plane, and how it goes on. Every tile of a layer finds the same bits.
struct TileRay {
  float crossing[2], slope[2], per_along;
};

/// A term of the crossing on one side, from that term of each axis.
template <typename Term>
__device__ __forceinline__ float crossing_term(const TiledView& view, const Tile& tile, int side, const Term& term) {
  const int along = tile.kind.along, axis = side_axis(along, side);
  const float moment = term(view.moment[3 - along - axis]);
  return fmaf(tile.middle(), term(view.direction[axis]), along == (axis + 1) % 3 ? moment : -moment);
}

__device__ __noinline__ float2 bends_at(float angle) {
  const float half_sine = sinf(0.5F * angle);
  return {sinf(angle) - angle, 2 * half_sine * half_sine};
}

__device__ __forceinline__ TileRay ray_of(const TiledScan& scan, const Tile& tile, const Shadow& shadow, int column,
                                          int row) {
  const auto u = static_cast<float>(column - shadow.origin[0]), v = static_cast<float>(row - shadow.origin[1]);
  float along = shadow.along(u, v);
  TileRay ray{{shadow.crossings[0](u, v), shadow.crossings[1](u, v)}, {shadow.slopes[0](u, v), shadow.slopes[1](u, v)}};
  if (scan.is_bent) {
    const TiledView& view = scan.views[shadow.view];
    const float2 bends = bends_at(fmaf(u, view.angle_steps[0], __fmul_rn(v, view.angle_steps[1])));
    const auto bent = [&](const PixelTerms& terms) {
      return fmaf(bends.x, terms.bends[0], __fmul_rn(bends.y, terms.bends[1]));
    };
    along += bent(view.direction[tile.kind.along]);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      ray.slope[side] += bent(view.direction[side_axis(tile.kind.along, side)]);
      ray.crossing[side] += crossing_term(view, tile, side, bent);
    }
  }
  ray.per_along = reciprocal(along);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    ray.slope[side] = __fmul_rn(ray.slope[side], ray.per_along);
    ray.crossing[side] = __fmul_rn(ray.crossing[side], ray.per_along);
  }
  return ray;
}

__device__ __noinline__ int exact_main_axis(const ViewRays& rays, const VoxelFrame& frame, int column, int row) {
  return main_axis(voxel_ray(rays, frame, column, row).span);
}

__device__ __forceinline__ bool belongs(const TiledScan& scan, const Tile& tile, const Shadow& shadow, int column,
                                        int row) {
  const TileRay ray = ray_of(scan, tile, shadow, column, row);
  int bounds_met = 0;  // Counted, since branches would cost more than they save.
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const TileSide& limits = tile.kind.sides[side];
    bounds_met += (ray.slope[side] >= limits.least_slope) & (ray.slope[side] < limits.slope_limit) &
                  (ray.crossing[side] >= static_cast<float>(tile.low[side])) &
                  (ray.crossing[side] < static_cast<float>(tile.high[side])) &
                  (fmaf(-half_layer, fabsf(ray.slope[side]), fabsf(ray.crossing[side])) < limits.reach);
  }
  const bool is_own = bounds_met == 2;
  if (!is_own || fmaxf(fabsf(ray.slope[0]), fabsf(ray.slope[1])) < 1 - slope_slack) return is_own;
  return exact_main_axis(scan.views[shadow.view].rays, scan.frame, column, row) == tile.kind.along;
}

/// A ray's length between two planes.
TWINVOX_HOST_DEVICE float step_of(const TiledScan& scan, int along, float slope_a, float slope_b) {
  float square = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const float part = fmaf(slope_a, scan.steps[level_axis(along)][axis],
                            fmaf(slope_b, scan.steps[upright_axis(along)][axis], scan.steps[along][axis]));
    square = fmaf(part, part, square);
  }
  return sqrtf(square);
}

/// So many neighbouring threads find a shadow together, each for one corner of the window.
inline constexpr int shadow_threads = 4;

/// The middle of a rectangle of the detector, and how far it reaches from there.
struct PixelBounds {
  double middle[2] = {}, reach[2] = {HUGE_VAL, HUGE_VAL};
};

/// Of the rays through a parallelogram in the world, which starts at a corner and has two edges.
__device__ __forceinline__ PixelBounds bounds_of(const TiledView& view, const Vec3& corner, const Vec3 (&edges)[2]) {
  const int own = lane_index() % shadow_threads;
  const unsigned team = ((1U << shadow_threads) - 1) << (lane_index() - own);
  const auto other = [&](auto value, int apart) { return __shfl_xor_sync(team, value, apart); };
  // On a cylinder the edges' shadows are curves. They are nearly parabolas if the source sees them at a small angle.
  const bool is_flat = view.rays.cylinder.radius == 0;
  if (!is_flat && norm(edges[0]) + norm(edges[1]) > 0.5 * norm(corner - view.rays.source)) return {};
  double own_corner[2] = {}, bulge[2] = {};
  unsigned sides_of_source = 0;
  // The thread's corner, and then the middle of each edge that ends there.
#pragma unroll 1
  for (int point = 0; point < (is_flat ? 1 : 3); ++point) {
    const double i = point == 1 ? 0.5 : own % 2, j = point == 2 ? 0.5 : own >> 1;
    const ShadowFinder::Place place = view.finder.place_of(view.rays, corner + i * edges[0] + j * edges[1]);
    sides_of_source |= place.magnification > 0 ? 1 : place.magnification < 0 ? 2 : 3;
    for (int side = 0; side < 2; ++side) {
      if (point == 0) own_corner[side] = place.index[side];
      if (point > 0) bulge[side] += fabs(2 * place.index[side] - own_corner[side] - other(own_corner[side], point));
    }
  }
  PixelBounds bounds;
  for (int side = 0; side < 2; ++side) {
    double low = own_corner[side] - bulge[side], high = own_corner[side] + bulge[side];
    for (int apart = 1; apart < shadow_threads; apart *= 2) {
      low = fmin(low, other(low, apart)), high = fmax(high, other(high, apart));
      sides_of_source |= other(sides_of_source, apart);
    }
    bounds.middle[side] = (low + high) / 2, bounds.reach[side] = (high - low) / 2;
  }
  return sides_of_source == 3 ? PixelBounds{} : bounds;
}

template <int Run>
__device__ __forceinline__ Shadow shadow_of(const TiledScan& scan, const Tile& tile, int number) {
  const TiledView& view = scan.views[number];
  const int along = tile.kind.along;
  const bool is_parallel = view.rays.parallel;
  const double to_middle = tile.middle() - view.source[along];
  // A cone's rays are bounded by their slopes, on a plane that is well clear of the source.
  const double per_distance = copysign(1 / fmax(fabs(to_middle), 1e-3), to_middle), far = fabs(to_middle) + 1000;
  Vec3 corner = (is_parallel ? tile.middle() : far) * scan.to_world.column(along), edges[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int axis = side_axis(along, side);
    const float least = tile.kind.sides[side].least_slope - slope_slack,
                most = tile.kind.sides[side].slope_limit + slope_slack;
    double low = tile.low[side] - double{view.slack}, high = tile.high[side] + double{view.slack};
    if (is_parallel) {
      const float slope = view.direction[axis].constant * reciprocal(view.direction[along].constant);
      if (slope < least || slope > most) return {};
    } else {
      const double one = (low - view.source[axis]) * per_distance, other = (high - view.source[axis]) * per_distance;
      low = far * fmax(fmin(one, other), double{least});
      high = far * fmin(fmax(one, other), double{most});
      if (low > high) return {};
    }
    corner = corner + low * scan.to_world.column(axis);
    edges[side] = (high - low) * scan.to_world.column(axis);
  }
  corner = corner + (is_parallel ? scan.frame.origin + scan.to_world * middle_voxel(scan.frame) : view.rays.source);
  const PixelBounds bounds = view.is_findable ? bounds_of(view, corner, edges) : PixelBounds{};
  const int run = scan.run_rays<Run>();
  const double per_run = 1.0 / run;
  const IndicesNear columns(bounds.middle[0], bounds.reach[0], scan.columns);
  const IndicesNear rows((bounds.middle[1] - (Run == 1 ? 0 : run_middle)) * per_run, bounds.reach[1] * per_run,
                         (scan.rows + run - 1) / run);
  const auto width = static_cast<int>(columns.end - columns.first), height = static_cast<int>(rows.end - rows.first);
  if (width <= 0 || height <= 0) return {};

  const auto flat = [](const auto& value_of) {
    return FlatTerms{value_of([](const PixelTerms& terms) { return terms.constant; }),
                     value_of([](const PixelTerms& terms) { return terms.column; }),
                     value_of([](const PixelTerms& terms) { return terms.row; })};
  };
  const auto direction = [&](int axis) { return flat([&](const auto& term) { return term(view.direction[axis]); }); };
  const auto crossing = [&](int side) {
    return flat([&](const auto& term) { return crossing_term(view, tile, side, term); });
  };
  return {width * height,
          width,
          0xFFFFFFFF / width,
          static_cast<int>(columns.first),
          static_cast<int>(rows.first),
          number,
          is_parallel ? -INFINITY : static_cast<float>(ceil(view.source[along]) - tile.middle()),
          is_parallel ? INFINITY : static_cast<float>(floor(view.source[along]) - tile.middle()),
          {view.origin[0], view.origin[1]},
          view.row_order,
          direction(along),
          {direction(level_axis(along)), direction(upright_axis(along))},
          {crossing(0), crossing(1)}};
}

/// By how many rows a run's ray `n`, counted from the lowest in the volume, follows its middle one.
__device__ __forceinline__ int row_in_run(const TiledScan& scan, const Shadow& shadow, int n) {
  return (shadow.row_order > 0 ? n : scan.run - 1 - n) - run_middle;
}

/// A pixel, or the middle one of a run, and the shadow in which it lies.
struct alignas(8) QueuedPixel {
  int column_and_shadow, row;
};
inline constexpr int queue_length = 2 * warp_threads, shadow_bits = 7, most_shadows = 1 << shadow_bits;

/// Shares the shadows' pixels among the warps, and calls `visit(shadow, column, row, is_real)` on whole warps of those
/// that belong to the tile and are `wanted`. The threads beyond the last pixel repeat another, which is not real.
template <int Run, typename Wanted, typename Visit>
__device__ __forceinline__ void each_pixel(const TiledScan& scan, const Tile& tile, const Shadow* shadows, int count,
                                           QueuedPixel* queue, const Wanted& wanted, const Visit& visit) {
  const int lane = lane_index();
  int slot = 0, next = warp_index() * warp_threads, head = 0, held = 0;
  for (;;) {
    while (held < warp_threads && slot < count) {
      const Shadow& shadow = shadows[slot];
      if (next >= shadow.count) {
        next -= (shadow.count + warp_threads - 1) & -warp_threads, ++slot;
        continue;
      }
      const int index = next + lane;
      int row = static_cast<int>(__umulhi(index, shadow.per_width)), column = index - row * shadow.width;
      if (column >= shadow.width) column -= shadow.width, ++row;
      column += shadow.first_column,
          row = (row + shadow.first_row) * scan.run_rays<Run>() + (Run == 1 ? 0 : run_middle);
      const bool is_taken =
          belongs(scan, tile, shadow, column, row) && index < shadow.count && wanted(shadow, column, row);
      const unsigned taken = __ballot_sync(whole_warp, is_taken);
      if (is_taken) {
        queue[(head + held + __popc(taken & ((1U << lane) - 1))) & (queue_length - 1)] = {column * most_shadows + slot,
                                                                                          row};
      }
      held += __popc(taken), next += block_threads();
    }
    if (held <= 0) return;
    __syncwarp();
    const QueuedPixel pixel = queue[head + (lane < held ? lane : 0)];
    __syncwarp();
    visit(shadows[pixel.column_and_shadow & (most_shadows - 1)], pixel.column_and_shadow >> shadow_bits, pixel.row,
          lane < held);
    head ^= warp_threads, held -= warp_threads;
  }
}

}  // namespace twinvox::cuda

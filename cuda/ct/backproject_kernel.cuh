#pragma once

#include "cuda/ct/fast_arithmetic.cuh"
#include "cuda/ct/tile_view.h"

// A block owns a tile of voxels and keeps their sums in registers over a whole batch. For each view it copies the
// tile's footprint to shared memory while it works on the one before, and interpolates in arithmetic: the texture
// units are slower, and hold fractions to only 8 bits.

namespace twinvox::cuda {

/// A tile of X × Z lines of `Slices` voxels. A `Pitch` of 0 fits the rows in shared memory to each footprint.
template <int X, int Z, int Slices, int Threads, int Blocks, int Pitch>
struct TileShape {
  static constexpr int x = X, z = Z, slices = Slices, threads = Threads, fixed_pitch = Pitch;
  static constexpr int blocks_per_multiprocessor = Blocks;
  static constexpr int lines_per_thread = X * Z / Threads;

  TWINVOX_HOST_DEVICE static Vec3 half() { return {0.5 * (X - 1), 0.5 * (Slices - 1), 0.5 * (Z - 1)}; }
  /// Half the banks apart, two rows of a fine footprint never conflict.
  TWINVOX_HOST_DEVICE static int pitch(const TileView& view) {
    return Pitch > 0 ? Pitch : (4 * view.quads + 15) / 32 * 32 + 16;
  }
};

struct BackprojectionWork {
  int64_t size[3], stride[3];
  float* voxels;  ///< At index (0, 0, 0).
  const ViewTerms* views;
  int view_count;
  FilteredLayout image;
  const float* filtered;
  int footprint_floats;  ///< Of each of the two buffers.
  int64_t first_tile;
};

__device__ __forceinline__ void copy_quad(unsigned target, const float* source, bool present) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(present ? 16 : 0)
               : "memory");
#else
  *static_cast<float4*>(__cvta_shared_to_generic(target)) =
      present ? *reinterpret_cast<const float4*>(source) : float4{};
#endif
}

__device__ __forceinline__ void wait_for_footprint() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

template <typename Shape>
__device__ __forceinline__ void stage_footprint(const BackprojectionWork& work, const TileView& view, int slot,
                                                unsigned buffer) {
  if (view.sampling < Sampling::staged) return;
  const int quads = view.quads, pitch = Shape::pitch(view);
  const float per_quad = reciprocal(static_cast<float>(quads));
  const int rows_per_pass = static_cast<int>((Shape::threads + 0.5F) * per_quad);
  int row = static_cast<int>((static_cast<float>(threadIdx.x) + 0.5F) * per_quad);
  if (row >= rows_per_pass) return;
  const int quad = static_cast<int>(threadIdx.x) - row * quads;
  const int column = view.centre_column + view.first_column + 4 * quad, top = view.centre_row + view.first_row;
  const unsigned present_rows = column >= 0 && column < work.image.pitch ? work.image.rows : 0;
  const float* source =
      work.filtered + slot * work.image.view_stride() + int64_t{top + row} * work.image.pitch + column;
  unsigned target = buffer + 4 * (row * pitch + 4 * quad);
#pragma unroll 1
  for (const int rows = view.rows; row < rows; row += rows_per_pass) {
    const bool present = static_cast<unsigned>(top + row) < present_rows;
    copy_quad(target, present ? source : work.filtered, present);
    source += int64_t{rows_per_pass} * work.image.pitch;
    target += 4 * rows_per_pass * pitch;
  }
}

/// Two neighbouring columns of a footprint, with the weights of a line of voxels between them.
struct ColumnPair {
  unsigned address;  ///< Of row −floor_bias_bits.
  unsigned row_bytes;
  float left, right;

  __device__ __forceinline__ unsigned row_address(float biased_row) const {
    return address + __float_as_uint(biased_row) * row_bytes;
  }
  __device__ __forceinline__ float blend(unsigned at) const {
    return left * load_shared(at) + right * load_shared(at + 4);
  }
};

/// Slice k of a run lies within one row of row k, so the run needs Run + 2 rows where it would read 2 · Run.
template <int Run, int Slices>
__device__ __forceinline__ void add_runs(const ColumnPair& pair, float v, float step, float (&sums)[Slices]) {
  const float drift = step - 1;
#pragma unroll
  for (int first = 0; first < Slices; first += Run) {
    const float anchor = v + (first + 0.5F * (Run - Slices)) * step - 0.5F * (Run - 1);
    const float nearest = __fadd_rn(anchor, floor_bias), offset = anchor - (nearest - floor_bias);
    const unsigned at = pair.row_address(nearest);
    float here = pair.blend(at), rise = here - pair.blend(at - pair.row_bytes);
#pragma unroll
    for (int k = 0; k < Run; ++k) {
      const float next = pair.blend(at + (k + 1) * pair.row_bytes), next_rise = next - here;
      const float from_middle = k - 0.5F * (Run - 1);
      sums[first + k] += fmaf(__saturatef(fmaf(from_middle, drift, offset)), next_rise,
                              fmaf(-__saturatef(fmaf(-from_middle, drift, -offset)), rise, here));
      here = next, rise = next_rise;
    }
  }
}

/// On an upright detector the column, the depth and the weight are the same all along the line.
template <int Slices, bool Runs>
__device__ __forceinline__ void add_upright(const TileView& view, float dx, float dz, unsigned origin,
                                            unsigned row_bytes, float (&sums)[Slices]) {
  const auto across = [&](const TileLinear& f) { return f.centre + f.x * dx + f.z * dz; };
  const float zoom = reciprocal(across(view.w)), u = across(view.u) * zoom, v = across(view.v) * zoom;
  const float step = view.v.y * zoom, column = __fadd_rd(u, floor_bias);
  const float right = zoom * zoom * (u - (column - floor_bias));
  const ColumnPair pair{origin + 4 * __float_as_uint(column), row_bytes, zoom * zoom - right, right};
  if (Runs && view.sampling == Sampling::long_runs) return add_runs<8>(pair, v, step, sums);
  if (Runs && view.sampling == Sampling::short_runs) return add_runs<4>(pair, v, step, sums);
#pragma unroll
  for (int slice = 0; slice < Slices; ++slice) {
    const float at_v = fmaf(slice - 0.5F * (Slices - 1), step, v), row = __fadd_rd(at_v, floor_bias);
    const unsigned at = pair.row_address(row);
    const float upper = pair.blend(at), lower = pair.blend(at + row_bytes);
    sums[slice] += fmaf(at_v - (row - floor_bias), lower - upper, upper);
  }
}

/// With `SameDepth` the detector is only rolled, and one division serves the line.
template <int Slices, bool SameDepth>
__device__ __forceinline__ void add_tilted(const TileView& view, float dx, float dz, unsigned origin,
                                           unsigned row_bytes, float (&sums)[Slices]) {
  const auto across = [&](const TileLinear& f) { return f.centre + f.x * dx + f.z * dz; };
  const float depth = across(view.w), scale = SameDepth ? reciprocal(depth) : 1;
  const float u = across(view.u) * scale, v = across(view.v) * scale;
  const float u_step = view.u.y * scale, v_step = view.v.y * scale, depth_step = view.w.y;
#pragma unroll
  for (int slice = 0; slice < Slices; ++slice) {
    const float dy = slice - 0.5F * (Slices - 1);
    const float zoom = SameDepth ? scale : reciprocal(fmaf(dy, depth_step, depth));
    const float at_u = fmaf(dy, u_step, u) * (SameDepth ? 1 : zoom),
                at_v = fmaf(dy, v_step, v) * (SameDepth ? 1 : zoom);
    const float column = __fadd_rd(at_u, floor_bias), row = __fadd_rd(at_v, floor_bias);
    const float across_pixel = at_u - (column - floor_bias);
    const auto blend = [&](unsigned at) {
      const float left = load_shared(at);
      return fmaf(across_pixel, load_shared(at + 4) - left, left);
    };
    const unsigned at = origin + __float_as_uint(row) * row_bytes + 4 * __float_as_uint(column);
    const float upper = blend(at), lower = blend(at + row_bytes);
    sums[slice] = fmaf(zoom * zoom, fmaf(at_v - (row - floor_bias), lower - upper, upper), sums[slice]);
  }
}

__device__ __forceinline__ float sample_directly(const BackprojectionWork& work, const TileView& view, int slot,
                                                 float dx, float dy, float dz) {
  const float depth = view.w(dx, dy, dz), zoom = 1 / depth;
  const float u = view.u(dx, dy, dz) * zoom, v = view.v(dx, dy, dz) * zoom, column = floorf(u), row = floorf(v);
  constexpr float furthest_pixels = 1e7F;  // Off any detector, and within an int.
  if (!(depth > min_depth && fabsf(u) + fabsf(v) < furthest_pixels)) return 0;
  const float* image = work.filtered + slot * work.image.view_stride();
  return zoom * zoom *
         interpolate(view.centre_column + static_cast<int>(column), view.centre_row + static_cast<int>(row), u - column,
                     v - row, work.image.columns, work.image.rows,
                     [&](int c, int r) { return __ldg(image + int64_t{r} * work.image.pitch + c); });
}

enum class Tilt { none, roll, any };

template <typename Shape, Tilt tilt>
__global__ void __launch_bounds__(Shape::threads, Shape::blocks_per_multiprocessor)
    backproject_tiles(const BackprojectionWork work) {
  __shared__ TileView views[FdkCapacity::max_batch_views];
  extern __shared__ float4 footprints[];

  const int64_t tile = work.first_tile + blockIdx.x;
  const int64_t tiles_x = divide_up(work.size[0], Shape::x), tiles_z = divide_up(work.size[2], Shape::z);
  const auto first_x = static_cast<int>(tile % tiles_x * Shape::x);
  const auto first_z = static_cast<int>(tile / tiles_x % tiles_z * Shape::z);
  const auto first_y = static_cast<int>(tile / tiles_x / tiles_z * Shape::slices);

  bool is_direct = false;
  if (const int slot = static_cast<int>(threadIdx.x); slot < work.view_count) {
    const Vec3 centre = Vec3{1.0 * first_x, 1.0 * first_y, 1.0 * first_z} + Shape::half();
    TileView view = locate_tile(work.views[slot].pixel, centre, Shape::half(), work.image);
    const int pitch = Shape::pitch(view);
    if (4 * view.quads > pitch || view.rows * pitch > work.footprint_floats) view.sampling = Sampling::direct;
    is_direct = view.sampling == Sampling::direct;
    views[slot] = view;
  }
  const bool any_direct = __syncthreads_or(static_cast<int>(is_direct)) != 0;

  // A warp covers 8 × 4 lines, whose pixels lie close together whatever the angle.
  const auto line_x = [&](int line) {
    return static_cast<int>((threadIdx.x + line * Shape::threads) / 32 % (Shape::x / 8) * 8 + threadIdx.x % 8);
  };
  const auto line_z = [&](int line) {
    return static_cast<int>((threadIdx.x + line * Shape::threads) / 32 / (Shape::x / 8) * 4 + threadIdx.x / 8 % 4);
  };
  const auto from_centre = [](int index, int size) {
    return static_cast<float>(index) - 0.5F * static_cast<float>(size - 1);
  };
  const auto buffer = [&](int slot) {
    return static_cast<unsigned>(__cvta_generic_to_shared(footprints)) + 4 * (slot & 1) * work.footprint_floats;
  };

  float sums[Shape::lines_per_thread][Shape::slices] = {};
  stage_footprint<Shape>(work, views[0], 0, buffer(0));
  for (int slot = 0; slot < work.view_count; ++slot) {
    wait_for_footprint();
    if (slot + 1 < work.view_count) stage_footprint<Shape>(work, views[slot + 1], slot + 1, buffer(slot + 1));
    const TileView view = views[slot];
    if (view.sampling < Sampling::staged) continue;
    const unsigned row_bytes = 4 * Shape::pitch(view);
    const unsigned origin =
        buffer(slot) - (floor_bias_bits + view.first_row) * row_bytes - 4 * (floor_bias_bits + view.first_column);
#pragma unroll
    for (int line = 0; line < Shape::lines_per_thread; ++line) {
      const float dx = from_centre(line_x(line), Shape::x), dz = from_centre(line_z(line), Shape::z);
      if constexpr (tilt == Tilt::none) {
        add_upright<Shape::slices, (Shape::fixed_pitch > 0)>(view, dx, dz, origin, row_bytes, sums[line]);
      } else {
        add_tilted<Shape::slices, tilt == Tilt::roll>(view, dx, dz, origin, row_bytes, sums[line]);
      }
    }
  }

  const auto slices = static_cast<int>(min(int64_t{Shape::slices}, work.size[1] - first_y));
  const auto line_start = [&](int line) -> float* {
    const int x = first_x + line_x(line), z = first_z + line_z(line);
    if (x >= work.size[0] || z >= work.size[2]) return nullptr;
    return work.voxels + x * work.stride[0] + first_y * work.stride[1] + z * work.stride[2];
  };
#pragma unroll
  for (int line = 0; line < Shape::lines_per_thread; ++line) {
    float* voxels = line_start(line);
#pragma unroll
    for (int slice = 0; slice < Shape::slices; ++slice) {
      // No other thread has this voxel; the atomic only saves waiting for its value.
      if (voxels != nullptr && slice < slices) atomicAdd(voxels + slice * work.stride[1], sums[line][slice]);
    }
  }
  if (!any_direct) return;

#pragma unroll 1
  for (int line = 0; line < Shape::lines_per_thread; ++line) {
    float* voxels = line_start(line);
    const float dx = from_centre(line_x(line), Shape::x), dz = from_centre(line_z(line), Shape::z);
    for (int first = 0; voxels != nullptr && first < slices; first += 4) {
      float direct_sums[4] = {};
      for (int slot = 0; slot < work.view_count; ++slot) {
        if (views[slot].sampling != Sampling::direct) continue;
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          direct_sums[k] += sample_directly(work, views[slot], slot, dx, from_centre(first + k, Shape::slices), dz);
        }
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        if (first + k < slices) atomicAdd(voxels + (first + k) * work.stride[1], direct_sums[k]);
      }
    }
  }
}

}  // namespace twinvox::cuda

#pragma once

#include "cuda/ct/fast_arithmetic.cuh"
#include "cuda/ct/projector/tiling.h"

// A tile in shared memory. The plane is its fastest index, so each plane has a bank to itself.

namespace twinvox::cuda {

inline constexpr int warp_threads = 32;
inline constexpr unsigned whole_warp = 0xFFFFFFFF;
static_assert(tile_planes == warp_threads);

__device__ __forceinline__ int lane_index() { return static_cast<int>(threadIdx.x % warp_threads); }
__device__ __forceinline__ int warp_index() { return static_cast<int>(threadIdx.x / warp_threads); }
__device__ __forceinline__ int block_threads() { return static_cast<int>(blockDim.x); }
__device__ __forceinline__ int warp_count() { return block_threads() / warp_threads; }

inline constexpr int quad = 4;

template <typename Value>
struct alignas(quad * sizeof(Value)) Quad {
  Value values[quad];
};

struct Tile {
  __device__ __forceinline__ Tile(const RayClass& of, const VoxelFrame& volume, int layer, int level, int upright)
      : kind(of), frame(volume) {
    first_plane =
        layer * tile_planes - static_cast<int>(divide_up(frame.size[kind.along], tile_planes)) * tile_planes / 2;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const TileSide& windows = kind.sides[side];
      low[side] = windows.begin + (side == 0 ? level : upright) * windows.width;
      high[side] = min(low[side] + windows.width, windows.end);
    }
  }

  __device__ __forceinline__ float middle() const { return static_cast<float>(first_plane) + half_layer; }
  __device__ __forceinline__ int centre(int side) const { return (low[side] + high[side]) >> 1; }
  __device__ __forceinline__ int cells(int side) const { return high[side] - low[side] + kind.sides[side].halo; }
  /// A warp copies eight columns at a time.
  __device__ __forceinline__ int padded_width() const { return (cells(0) + 7) & ~7; }
  /// Where its cells begin on one of its planes.
  __device__ __forceinline__ int first_cell(int side, int plane) const {
    return low[side] - kind.sides[side].halo_before + kind.sides[side].shear(plane);
  }

  const RayClass& kind;
  const VoxelFrame& frame;
  int first_plane;
  int low[2], high[2];  ///< The window.
};

/// Four columns of a tile's cells that one thread copies, chosen so that a warp's voxels lie side by side in memory.
/// If the planes cross x they are neighbours on one plane. Otherwise they lie behind each other, and make a vector.
template <bool IsVector>
class CellColumns {
 public:
  __device__ __forceinline__ CellColumns(const Tile& tile, int number) {
    const int along = tile.kind.along, level = level_axis(along), upright = upright_axis(along);
    const int lane = number % warp_threads, warp = number / warp_threads;
    const int64_t* size = tile.frame.size;
    const auto stride = [&](int axis) { return axis == 0 ? 1 : axis == 1 ? size[0] : size[0] * size[1]; };
    const auto from_edge = [&](int axis, int index) { return index + static_cast<int>(size[axis] >> 1); };
    const auto wrapped = [](int index, int period) { return (index % period + period) % period; };
    const int first_plane = IsVector ? quad * (warp % 2 * 4 + lane % 4) : lane;
    // Undoing the shear, and the offset from the volume's edge, aligns the warp's voxels.
    const int width = tile.padded_width();
    const int first_column = wrapped(
        (IsVector ? warp / 2 * 8 + lane / 4 : quad * warp) - from_edge(level, tile.first_cell(0, first_plane)), width);
    first_row_ = IsVector ? 0 : wrapped(-tile.kind.sides[1].shear(lane), tile_rows);
    row_stride_ = stride(upright);
#pragma unroll
    for (int n = 0; n < quad; ++n) {
      const int plane = first_plane + (IsVector ? n : 0);
      const int column = IsVector ? first_column : first_column + n - (first_column + n < width ? 0 : width);
      const int k = from_edge(along, tile.first_plane + plane),
                a = from_edge(level, tile.first_cell(0, plane) + column);
      const int b = from_edge(upright, tile.first_cell(1, plane));
      const int lowest = max(-b, 0), end = min(tile.cells(1), static_cast<int>(size[upright]) - b);
      const bool is_inside = k >= 0 && k < size[along] && a >= 0 && a < size[level] && column < tile.cells(0);
      cells_[n] = column < tile.cells(0) ? column * tile_rows * tile_planes + plane : -1;
      voxels_[n] = k * stride(along) + a * stride(level) + b * row_stride_;
      rows_inside_[n] = is_inside && lowest < end ? (1U << end) - (1U << lowest) : 0;
    }
  }

  /// The thread takes the rows in this order.
  __device__ __forceinline__ int row(int step) const {
    return first_row_ + step - (first_row_ + step < tile_rows ? 0 : tile_rows);
  }
  __device__ __forceinline__ bool has_voxel(int n, int row) const { return (rows_inside_[n] & 1U << row) != 0; }
  __device__ __forceinline__ int64_t voxel(int n, int row) const { return voxels_[n] + row * row_stride_; }

  __device__ __forceinline__ void store(const Quad<float>& given, int row, float* cells) const {
    if constexpr (IsVector) {
      if (cells_[0] >= 0) *reinterpret_cast<Quad<float>*>(&cells[cells_[0] + row * tile_planes]) = given;
    } else {
#pragma unroll
      for (int n = 0; n < quad; ++n) {
        if (cells_[n] >= 0) cells[cells_[n] + row * tile_planes] = given.values[n];
      }
    }
  }
  __device__ __forceinline__ Quad<int> load(int row, const int* cells) const {
    Quad<int> found;
    if constexpr (IsVector) {
      found = *reinterpret_cast<const Quad<int>*>(&cells[max(cells_[0], 0) + row * tile_planes]);
    } else {
#pragma unroll
      for (int n = 0; n < quad; ++n) found.values[n] = cells[max(cells_[n], 0) + row * tile_planes];
    }
    return found;
  }

 private:
  int first_row_, cells_[quad];
  unsigned rows_inside_[quad];  // A bit for each.
  int64_t voxels_[quad], row_stride_;
};

/// Shares the tile's CellColumns among the block's threads.
template <typename Visit>
__device__ __forceinline__ void each_column_group(const Tile& tile, const Visit& visit) {
  for (auto number = static_cast<int>(threadIdx.x); number < tile.padded_width() * tile_planes / quad;
       number += block_threads())
    tile.kind.along == 0 ? visit(CellColumns<false>(tile, number)) : visit(CellColumns<true>(tile, number));
}

__device__ __forceinline__ void load_tile(const Tile& tile, const float* __restrict__ volume, float* cells) {
  each_column_group(tile, [&](const auto& columns) {
    constexpr int rows_in_flight = (tile_rows + 1) / 2;
#pragma unroll 1
    for (int first = 0; first < tile_rows; first += rows_in_flight) {
      Quad<float> rows[rows_in_flight];
#pragma unroll
      for (int step = 0; step < rows_in_flight; ++step) {
        const int row = columns.row(first + step);
#pragma unroll
        for (int n = 0; n < quad; ++n)
          rows[step].values[n] = columns.has_voxel(n, row) ? __ldg(volume + columns.voxel(n, row)) : 0;
      }
#pragma unroll
      for (int step = 0; step < rows_in_flight; ++step) columns.store(rows[step], columns.row(first + step), cells);
    }
  });
}

__device__ __forceinline__ void clear_tile(const Tile& tile, int* cells) {
#pragma unroll 5
  for (auto at = static_cast<int>(threadIdx.x); at < tile.cells(0) * tile_rows * tile_planes / quad;
       at += block_threads())
    reinterpret_cast<Quad<int>*>(cells)[at] = {};
}

/// No other thread of the launch has the number, so this only saves waiting for its value.
__device__ __forceinline__ void add_if(bool condition, float* target, float value) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p red.global.add.f32 [%0], %1; }" ::"l"(target), "f"(value),
               "r"(static_cast<int>(condition)));
}

/// Adds the cells times two factors, whose product may be beyond a float.
__device__ __forceinline__ void add_tile(const Tile& tile, const int* cells, float unit, float scale, float* volume) {
  each_column_group(tile, [&](const auto& columns) {
#pragma unroll 5
    for (int step = 0; step < tile_rows; ++step) {
      const int row = columns.row(step);
      const Quad<int> sums = columns.load(row, cells);
#pragma unroll
      for (int n = 0; n < quad; ++n) {
        const float value = static_cast<float>(sums.values[n]) * unit * scale;
        add_if(columns.has_voxel(n, row) && value != 0, volume + columns.voxel(n, row), value);
      }
    }
  });
}

/// The least float. The bits of a multiple of it are that multiple, so addresses need no conversions.
inline constexpr float address_unit = 0x1p-149F;
inline constexpr unsigned next_row = 4 * tile_planes, next_column = tile_column_bytes;

/// From whole positions that count from the window's centre, and the origin of a plane.
__device__ __forceinline__ unsigned cell_address(float origin, float a, float b) {
  return __float_as_uint(fmaf(a, next_column * address_unit, fmaf(b, next_row * address_unit, origin)));
}

/// The order in which a thread visits the planes: at step n it is on the plane lane ^ n. So the threads of a warp are
/// always in different banks, whatever their rays.
class PlaneOrder {
 public:
  __device__ __forceinline__ PlaneOrder(const Tile& tile, unsigned cells) {
    const int lane = lane_index();
    const auto cell_at_zero = [&](int side) { return tile.centre(side) - tile.first_cell(side, lane); };
    const int address =
        static_cast<int>(cells) + 4 * (lane + tile_planes * (cell_at_zero(1) + tile_rows * cell_at_zero(0)));
    const float own = static_cast<float>(address) * address_unit;
#pragma unroll
    for (int n = 0; n < tile_planes; ++n) origins_[n] = __shfl_xor_sync(whole_warp, own, n);
#pragma unroll
    for (int n = 0; n < fine; ++n) fine_[n] = static_cast<float>((lane ^ n) % fine);
  }

  /// Calls `visit(plane, origin)` on the planes from `first` to `last`, which count from the middle. cell_address()
  /// takes the origin.
  template <typename Visit>
  __device__ __forceinline__ void each_between(float first, float last, const Visit& visit) const {
#pragma unroll 1
    for (int n = 0; n < tile_planes; ++n) {
      const float plane = static_cast<float>(lane_index() ^ n) - half_layer;
      const float origin = __shfl_xor_sync(whole_warp, origins_[0], n);
      if (plane >= first && plane <= last) visit(plane, origin);
    }
  }

  /// The same, but faster, with the values of some lines in place of the plane.
  template <int Lines, typename Visit>
  __device__ __forceinline__ void each(const float (&at_middle)[Lines], const float (&slopes)[Lines], float first,
                                       float last, const Visit& visit) const {
    const int lane = lane_index();
    float values[Lines];
    if (__any_sync(whole_warp, first > -half_layer || last < half_layer) != 0) {
      return each_between(first, last, [&](float plane, float origin) {
#pragma unroll
        for (int line = 0; line < Lines; ++line) values[line] = fmaf(plane, slopes[line], at_middle[line]);
        visit(values, origin);
      });
    }
#pragma unroll
    for (int coarse = 0; coarse < tile_planes; coarse += fine) {
      const float plane = static_cast<float>((lane ^ coarse) & ~(fine - 1)) - half_layer;
#pragma unroll
      for (int n = 0; n < fine; ++n) {
#pragma unroll
        for (int line = 0; line < Lines; ++line)
          values[line] = fmaf(fine_[n], slopes[line], fmaf(plane, slopes[line], at_middle[line]));
        visit(values, origins_[coarse + n]);
      }
    }
  }

 private:
  static constexpr int fine = 8;  // The planes are sums of two parts, which takes fewer registers.

  float origins_[tile_planes];
  float fine_[fine];
};

}  // namespace twinvox::cuda

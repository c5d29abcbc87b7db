#pragma once

#include <cfloat>

#include "cuda/ct/joseph/shadow.cuh"

// A block holds one tile for many views. Both kernels find the same rays and weights, so they are exact transposes.

namespace twinvox::cuda {

inline constexpr int most_tile_threads = most_shadows * shadow_threads;

/// What a block keeps in shared memory besides its tile.
inline int tile_table_bytes(int threads, int shadows) {
  return shadows * static_cast<int>(sizeof(Shadow)) +
         threads / warp_threads * queue_length * static_cast<int>(sizeof(QueuedPixel));
}

struct TileWork {
  TiledScan scan;
  int first_view = 0;  ///< The one with which the pixels begin.
  int shadows = 0;     ///< How many views a block takes at a time.
};

struct BlockMemory {
  __device__ __forceinline__ explicit BlockMemory(const TileWork& work) {
    extern __shared__ float4 memory[];
    shadows = reinterpret_cast<Shadow*>(memory);
    auto* queues = reinterpret_cast<QueuedPixel*>(shadows + work.shadows);
    queue = queues + warp_index() * queue_length;
    cells = queues + warp_count() * queue_length;
  }

  __device__ __forceinline__ unsigned cells_address() const {
    return static_cast<unsigned>(__cvta_generic_to_shared(cells));
  }

  Shadow* shadows;
  QueuedPixel* queue;
  void* cells;
};

/// Finds the shadows of the listed views from `first` on, below `end`, and returns how many have pixels. They come in
/// any order. One thread calls `note(shadow)` on each.
template <int Run, typename Note>
__device__ __forceinline__ int find_shadows(const TileWork& work, const Tile& tile, int first, int end, Shadow* shadows,
                                            const Note& note) {
  __shared__ int count;
  __syncthreads();
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const auto slot = static_cast<int>(threadIdx.x / shadow_threads);
  if (slot < min(work.shadows, end - first)) {
    const Shadow shadow =
        shadow_of<Run>(work.scan, tile, work.scan.listed_views[tile.kind.first_listed + first + slot]);
    if (shadow.count > 0 && threadIdx.x % shadow_threads == 0) {
      shadows[atomicAdd(&count, 1)] = shadow;
      note(shadow);
    }
  }
  __syncthreads();
  return count;
}

/// A ray, or a run of rays above each other, as lines over a tile's planes: the position on each side from the window's
/// centre, and for a run how far its rays are apart.
template <int Run>
struct TileCourse {
  static constexpr int lines = Run == 1 ? 2 : 3;

  __device__ __forceinline__ TileCourse(const TileWork& work, const Tile& tile, const Shadow& shadow, int column,
                                        int row) {
    const TileRay ray = ray_of(work.scan, tile, shadow, column, row);
    first = ray.first_plane(shadow), last = ray.last_plane(shadow);
#pragma unroll
    for (int side = 0; side < 2; ++side)
      at_middle[side] = ray.crossing[side] - static_cast<float>(tile.centre(side)), slopes[side] = ray.slope[side];
    const float fan = shadow.slopes[1].row * ray.per_along;
    if constexpr (Run > 1) at_middle[2] = shadow.crossings[1].row * ray.per_along, slopes[2] = fan;
#pragma unroll
    for (int n = 0; n < Run; ++n)
      steps[n] = step_of(work.scan, tile.kind.along, slopes[0], Run == 1 ? slopes[1] : slopes[1] + (n - 1) * fan);
  }

  float at_middle[lines], slopes[lines], first, last, steps[Run];
};

/// Calls `visit(n, offset)` for the rays of a run that lie on the detector.
template <int Run, typename Visit>
__device__ __forceinline__ void each_ray(const TileWork& work, const Shadow& shadow, int column, int row,
                                         const Visit& visit) {
  const int64_t first =
      (int64_t{shadow.view - work.first_view} * work.scan.rows + row - Run / 2) * work.scan.columns + column;
#pragma unroll
  for (int n = 0; n < Run; ++n) {
    if (Run == 1 || row - Run / 2 + n < work.scan.rows) visit(n, first + int64_t{n} * work.scan.columns);
  }
}

/// Where a ray crosses a plane: the cell before it, and the fractions beyond. For a run it is the row nearest to the
/// middle ray, from which each ray is less than one row away.
template <int Run>
struct Crossing {
  __device__ __forceinline__ Crossing(const float (&values)[TileCourse<Run>::lines], float origin) {
    const float a = floorf(values[0]), b = Run == 1 ? floorf(values[1]) : rintf(values[1]);
    address = cell_address(origin, a, b);
    s = values[0] - a;
    t[Run / 2] = values[1] - b;
    if constexpr (Run > 1) t[0] = t[1] - values[2], t[2] = t[1] + values[2];
  }

  unsigned address;
  float s, t[Run];
};

template <int Run>
__device__ __forceinline__ void sum_course(const PlaneOrder& planes, const TileCourse<Run>& course,
                                           float (&sums)[Run]) {
  float shared = 0, own[Run] = {};
  planes.each(course.at_middle, course.slopes, course.first, course.last, [&](const auto& values, float origin) {
    const Crossing<Run> at(values, origin);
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
  for (int n = 0; n < Run; ++n) sums[n] = course.steps[n] * fmaf(Run == 1 ? 1 : 0.5F, own[n], shared);
}

/// The classes of one launch.
struct RayClasses {
  static constexpr int most = 16;
  RayClass each[most];
};

/// Adds one layer to the pixels. The blocks are tiles, parts of a class's views, and classes.
template <int Run>
__global__ void __launch_bounds__(most_tile_threads)
    project_tiles(const __grid_constant__ TileWork work, const RayClasses classes, int layer, const float* voxels,
                  float* pixels) {
  const RayClass& kind = classes.each[blockIdx.z];
  const auto index = static_cast<int>(blockIdx.x);
  if (index >= kind.tiles() || layer * tile_planes >= work.scan.frame.size[kind.along]) return;
  const Tile tile(kind, work.scan.frame, layer, index % kind.sides[0].count, index / kind.sides[0].count);
  const BlockMemory memory(work);
  const auto end = static_cast<int>(int64_t{kind.view_count} * (blockIdx.y + 1) / gridDim.y);
  bool is_loaded = false;
  for (auto first = static_cast<int>(int64_t{kind.view_count} * blockIdx.y / gridDim.y); first < end;
       first += work.shadows) {
    const int count = find_shadows<Run>(work, tile, first, end, memory.shadows, [](const Shadow& /*shadow*/) {});
    if (count == 0) continue;
    if (!is_loaded) {
      load_tile(tile, voxels, static_cast<float*>(memory.cells));
      __syncthreads();
      is_loaded = true;
    }
    const PlaneOrder planes(tile, memory.cells_address());
    const auto all = [](const Shadow& /*shadow*/, int /*column*/, int /*row*/) { return true; };
    each_pixel<Run>(work.scan, tile, memory.shadows, count, memory.queue, all,
                    [&](const Shadow& shadow, int column, int row, bool is_real) {
                      float sums[Run];
                      sum_course(planes, TileCourse<Run>(work, tile, shadow, column, row), sums);
                      each_ray<Run>(work, shadow, column, row,
                                    [&](int n, int64_t offset) { add_if(is_real, pixels + offset, sums[n]); });
                    });
  }
}

// The transpose adds whole numbers, whose sums are the same in any order. Each tile chooses its own unit.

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
    const unsigned size = is_present ? __float_as_uint(first[int64_t{row} * columns]) & 0x7FFFFFFF : 0;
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
  unsigned weight;            ///< No view gives a voxel more, in steps of a ray.
};

template <int Run>
__device__ __forceinline__ void add_sizes(const TileWork& work, const Shadow& shadow, const PatchSizes* patches,
                                          ShadowSizes& sizes) {
  constexpr int side = PatchSizes::side;
  const int64_t across = divide_up(work.scan.columns, side), down = divide_up(work.scan.rows, side);
  const int last_row = min((shadow.first_row + shadow.count / shadow.width) * Run, work.scan.rows) - 1;
  unsigned largest = 0;
  float exponents = 0, count = 0;
  for (int row = shadow.first_row * Run / side; row <= last_row / side; ++row) {
    const PatchSizes* line = patches + ((shadow.view - work.first_view) * down + row) * across;
    for (int column = shadow.first_column / side; column <= (shadow.first_column + shadow.width - 1) / side; ++column) {
      const PatchSizes patch = line[column];
      largest = max(largest, patch.largest), exponents += static_cast<float>(patch.exponents),
      count += static_cast<float>(patch.count);
    }
  }
  if (largest == 0) return;
  const TiledView& view = work.scan.views[shadow.view];
  const float rays = static_cast<float>(shadow.count) * Run;
  const float weight =
      view.is_findable ? fminf(view.most_weight(fabsf(shadow.last_ahead) - half_layer - 1), rays) : rays;
  atomicMax(&sizes.largest, largest);
  atomicAdd(&sizes.exponents, static_cast<unsigned>(rintf(exponents * reciprocal(count)))), atomicAdd(&sizes.count, 1U);
  atomicMax(&sizes.weight, static_cast<unsigned>(ceilf(weight)));
}

/// Adds a value below 2²² to two cells, of which the second gets the share `s`.
__device__ __forceinline__ void add_to_pair(unsigned address, unsigned apart, float value, unsigned biased, float s) {
  const unsigned second = __float_as_uint(fmaf(value, s, floor_bias));
  atomicAdd(static_cast<unsigned*>(__cvta_shared_to_generic(address)), biased - second);
  atomicAdd(static_cast<unsigned*>(__cvta_shared_to_generic(address + apart)), second - floor_bias_bits);
}

template <int Run>
__device__ __forceinline__ void spread_course(const PlaneOrder& planes, const TileCourse<Run>& course,
                                              const float (&given)[Run]) {
  float whole = 0;
#pragma unroll
  for (int n = 0; n < Run; ++n) whole += given[n];
  const float biased_whole = __fadd_rn(whole, floor_bias), rounded = biased_whole - floor_bias;
  planes.each(course.at_middle, course.slopes, course.first, course.last, [&](const auto& values, float origin) {
    const Crossing<Run> at(values, origin);
    if constexpr (Run == 1) {
      const float biased = fmaf(rounded, at.t[0], floor_bias), above = biased - floor_bias;
      add_to_pair(at.address + next_row, next_column, above, __float_as_uint(biased), at.s);
      add_to_pair(at.address, next_column, rounded - above,
                  __float_as_uint(biased_whole) + floor_bias_bits - __float_as_uint(biased), at.s);
    } else {
      float odd = 0, even = 0;
#pragma unroll
      for (int n = 0; n < Run; ++n)
        odd = fmaf(0.5F * given[n], at.t[n], odd), even = fmaf(0.5F * given[n], fabsf(at.t[n]), even);
      const auto add = [&](unsigned address, float value) {
        add_to_pair(address, next_column, value, __float_as_uint(__fadd_rn(value, floor_bias)), at.s);
      };
      add(at.address - next_row, even - odd);
      add(at.address, fmaf(-2, even, whole));
      add(at.address + next_row, even + odd);
    }
  });
}

/// Tiles that are so many apart on each side, from a first one. They share no voxel.
struct TileSet {
  int first[2], apart[2];
  int across;          ///< How many there are on the level side.
  float longest_step;  ///< Of their rays.
};

/// Adds the rays of one class to the voxels. The blocks are tiles of the set, and layers.
template <int Run>
__global__ void __launch_bounds__(most_tile_threads)
    transpose_tiles(const __grid_constant__ TileWork work, const RayClass kind, const TileSet set,
                    const PatchSizes* patches, const float* __restrict__ pixels, float* voxels) {
  __shared__ ShadowSizes sizes;
  const auto index = static_cast<int>(blockIdx.x);
  const Tile tile(kind, work.scan.frame, static_cast<int>(blockIdx.y), set.first[0] + index % set.across * set.apart[0],
                  set.first[1] + index / set.across * set.apart[1]);
  const BlockMemory memory(work);
  for (int first = 0; first < kind.view_count; first += work.shadows) {
    __syncthreads();
    if (threadIdx.x == 0) sizes = {};
    const int count = find_shadows<Run>(work, tile, first, kind.view_count, memory.shadows,
                                        [&](const Shadow& shadow) { add_sizes<Run>(work, shadow, patches, sizes); });
    if (sizes.count == 0) continue;

    // A few pixels may dwarf the rest, as in SART those do whose rays graze the volume. The rest then get a finer unit
    // in a pass of their own.
    constexpr int band_bits = 7, most_bands = 4;
    const int excess =
        static_cast<int>(sizes.largest >> PatchSizes::mantissa_bits) - static_cast<int>(sizes.exponents / sizes.count);
    const int bands = min(max((excess + band_bits - 1) / band_bits, 1), most_bands);
    const unsigned band_depth = excess / bands << PatchSizes::mantissa_bits;
    const float gain = 0.99F *
                       fminf(0x1p22F / (Run == 1 ? 1 : Run + 1),
                             0x1p31F / static_cast<float>(sizes.weight) / static_cast<float>(sizes.count)) /
                       set.longest_step;
    for (int band = 0; band < bands; ++band) {
      const unsigned top = sizes.largest - band * band_depth, bottom = band + 1 < bands ? top - band_depth : 0;
      const float scale = __uint_as_float(min(max(top, __float_as_uint(FLT_MIN)), __float_as_uint(INFINITY))),
                  per_scale = 1 / scale;
      if (band > 0) __syncthreads();
      clear_tile(tile, static_cast<int*>(memory.cells));
      __syncthreads();
      const PlaneOrder planes(tile, memory.cells_address());
      const auto is_in_band = [&](const Shadow& shadow, int column, int row) {
        if (bands == 1) return true;
        unsigned size = 0;
        each_ray<Run>(work, shadow, column, row, [&](int /*n*/, int64_t offset) {
          size = max(size, __float_as_uint(pixels[offset]) & 0x7FFFFFFF);
        });
        return size > bottom && size <= top;
      };
      each_pixel<Run>(work.scan, tile, memory.shadows, count, memory.queue, is_in_band,
                      [&](const Shadow& shadow, int column, int row, bool is_real) {
                        float given[Run] = {};
                        each_ray<Run>(work, shadow, column, row, [&](int n, int64_t offset) {
                          if (is_real) given[n] = pixels[offset];
                        });
                        const TileCourse<Run> course(work, tile, shadow, column, row);
#pragma unroll
                        for (int n = 0; n < Run; ++n) given[n] = given[n] * per_scale * (course.steps[n] * gain);
                        spread_course(planes, course, given);
                      });
      __syncthreads();
      add_tile(tile, static_cast<const int*>(memory.cells), 1 / gain, scale, voxels);
    }
  }
}

}  // namespace twinvox::cuda

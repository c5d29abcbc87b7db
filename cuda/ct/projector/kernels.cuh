#pragma once

#include "cuda/ct/projector/pixel_sizes.cuh"

// A block holds one tile for many views. Both kernels find the same rays and weights, so they are exact transposes.
// A Course is the way of a pixel's ray or beam through the tile, along which it sums or spreads.

namespace twinvox::cuda {

inline constexpr int most_tile_threads = most_shadows * shadow_threads;

/// What a block keeps in shared memory besides its tile.
inline int tile_table_bytes(int threads, int shadows) {
  return shadows * static_cast<int>(sizeof(Shadow)) +
         threads / warp_threads * queue_length * static_cast<int>(sizeof(QueuedPixel));
}

struct TileWork {
  TiledScan scan;
  int shadows = 0;  ///< How many views a block takes at a time.
};

struct BlockMemory {
  __device__ __forceinline__ explicit BlockMemory(const TileWork& work) {
    extern __shared__ float4 memory[];
    shadows = reinterpret_cast<Shadow*>(memory);
    auto* queues = reinterpret_cast<QueuedPixel*>(shadows + work.shadows);
    queue = queues + int64_t{warp_index()} * queue_length;
    cells = queues + int64_t{warp_count()} * queue_length;
  }

  __device__ __forceinline__ unsigned cells_address() const {
    return static_cast<unsigned>(__cvta_generic_to_shared(cells));
  }

  Shadow* shadows;
  QueuedPixel* queue;
  void* cells;
};

/// Finds the shadows of the listed views from `first` on, below `end`, and returns how many have pixels. One thread
/// calls `note(shadow)` on each. They keep the views' order, which decides a ray's thread and so the rounding of its
/// sum.
template <int Run, typename Note>
__device__ __forceinline__ int find_shadows(const TileWork& work, const Tile& tile, int first, int end, Shadow* shadows,
                                            const Note& note) {
  __shared__ unsigned char found_by_warp[most_tile_threads / warp_threads];
  __syncthreads();
  const auto slot = static_cast<int>(threadIdx.x / shadow_threads);
  Shadow shadow{};
  if (slot < min(work.shadows, end - first))
    shadow = shadow_of<Run>(work.scan, tile, work.scan.listed_views[tile.kind.first_listed + first + slot]);
  const bool keeps = shadow.count > 0 && threadIdx.x % shadow_threads == 0;
  const unsigned kept = __ballot_sync(whole_warp, keeps);
  if (lane_index() == 0) found_by_warp[warp_index()] = __popc(kept);
  __syncthreads();
  int count = 0, place = __popc(kept & ((1U << lane_index()) - 1));
  for (int warp = 0; warp < warp_count(); ++warp) {
    if (warp == warp_index()) place += count;
    count += found_by_warp[warp];
  }
  if (keeps) {
    shadows[place] = shadow;
    note(shadow);
  }
  __syncthreads();
  return count;
}

/// Calls `visit(n, offset)` for the rays of a run that lie on the detector.
template <int Run, typename Visit>
__device__ __forceinline__ void each_ray(const TileWork& work, const Shadow& shadow, int column, int row,
                                         const Visit& visit) {
  const TiledScan& scan = work.scan;
  const int64_t middle = (int64_t{shadow.view - scan.first_view} * scan.rows + row) * scan.columns + column;
#pragma unroll
  for (int n = 0; n < Run; ++n) {
    const int later = Run == 1 ? 0 : row_in_run(scan, shadow, n);
    if (Run == 1 || ((n + 1 < Run || n < scan.run) && row + later < scan.rows))
      visit(n, middle + int64_t{later} * scan.columns);
  }
}

/// The classes of one launch.
struct RayClasses {
  static constexpr int most = 16;
  RayClass each[most];
};

/// Adds one layer to the pixels. The blocks are tiles, parts of a class's views, and classes.
template <typename Course>
__global__ void __launch_bounds__(most_tile_threads)
    project_tiles(const TWINVOX_GRID_CONSTANT TileWork work, const RayClasses classes, int layer, const float* voxels,
                  float* pixels) {
  constexpr int run = Course::run;
  const RayClass& kind = classes.each[blockIdx.z];
  const auto index = static_cast<int>(blockIdx.x);
  if (index >= kind.tiles() || int64_t{layer} * tile_planes >= work.scan.frame.size[kind.along]) return;
  const Tile tile(kind, work.scan.frame, layer, index % kind.sides[0].count, index / kind.sides[0].count);
  const BlockMemory memory(work);
  const auto end = static_cast<int>(int64_t{kind.view_count} * (blockIdx.y + 1) / gridDim.y);
  bool is_loaded = false;
  for (auto first = static_cast<int>(int64_t{kind.view_count} * blockIdx.y / gridDim.y); first < end;
       first += work.shadows) {
    const int count = find_shadows<run>(work, tile, first, end, memory.shadows, [](const Shadow& /*shadow*/) {});
    if (count == 0) continue;
    if (!is_loaded) {
      load_tile(tile, voxels, static_cast<float*>(memory.cells));
      __syncthreads();
      is_loaded = true;
    }
    const PlaneOrder planes(tile, memory.cells_address());
    const auto all = [](const Shadow& /*shadow*/, int /*column*/, int /*row*/) { return true; };
    each_pixel<run>(work.scan, tile, memory.shadows, count, memory.queue, all,
                    [&](const Shadow& shadow, int column, int row, bool is_real) {
                      float sums[run];
                      Course(work.scan, tile, shadow, column, row).sum(planes, sums);
                      each_ray<run>(work, shadow, column, row,
                                    [&](int n, int64_t offset) { add_if(is_real, pixels + offset, sums[n]); });
                    });
  }
}

/// Tiles that are so many apart on each side, from a first one. They share no voxel.
struct TileSet {
  int first[2], apart[2];
  int across;          ///< How many there are on the level side.
  float longest_step;  ///< Of their rays.
};

/// Adds the rays of one class to the voxels. The blocks are tiles of the set, and layers.
template <typename Course>
__global__ void __launch_bounds__(most_tile_threads)
    transpose_tiles(const TWINVOX_GRID_CONSTANT TileWork work, const RayClass kind, const TileSet set,
                    const PatchSizes* patches, const float* __restrict__ pixels, float* voxels) {
  constexpr int run = Course::run;
  __shared__ ShadowSizes sizes;
  const auto index = static_cast<int>(blockIdx.x);
  const Tile tile(kind, work.scan.frame, static_cast<int>(blockIdx.y), set.first[0] + index % set.across * set.apart[0],
                  set.first[1] + index / set.across * set.apart[1]);
  const BlockMemory memory(work);
  for (int first = 0; first < kind.view_count; first += work.shadows) {
    __syncthreads();
    if (threadIdx.x == 0) sizes = {};
    const int count = find_shadows<run>(work, tile, first, kind.view_count, memory.shadows, [&](const Shadow& shadow) {
      add_sizes<run>(work.scan, shadow, patches, sizes);
    });
    if (sizes.count == 0) continue;

    const SizeBands bands(sizes);
    const float most_spread = 0x1p31F / sizes.most_weight();
    const float gain = 0.99F * fminf(Course::most_spread, most_spread) / set.longest_step;
    for (int band = 0; band < bands.count(); ++band) {
      const float per_scale = 1 / bands.scale(band);
      if (band > 0) __syncthreads();
      clear_tile(tile, static_cast<int*>(memory.cells));
      __syncthreads();
      const PlaneOrder planes(tile, memory.cells_address());
      const auto is_in_band = [&](const Shadow& shadow, int column, int row) {
        if (bands.count() == 1) return true;
        unsigned size = 0;
        each_ray<run>(work, shadow, column, row,
                      [&](int /*n*/, int64_t offset) { size = max(size, size_bits(pixels[offset])); });
        return bands.holds(band, size);
      };
      each_pixel<run>(work.scan, tile, memory.shadows, count, memory.queue, is_in_band,
                      [&](const Shadow& shadow, int column, int row, bool is_real) {
                        float given[run] = {};
                        each_ray<run>(work, shadow, column, row, [&](int n, int64_t offset) {
                          if (is_real) given[n] = pixels[offset] * per_scale;
                        });
                        Course(work.scan, tile, shadow, column, row).spread(planes, given, gain);
                      });
      __syncthreads();
      add_tile(tile, static_cast<const int*>(memory.cells), 1 / gain, bands.scale(band), voxels);
    }
  }
}

}  // namespace twinvox::cuda

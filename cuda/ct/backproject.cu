#include <algorithm>

#include "cuda/ct/backproject_kernel.cuh"
#include "cuda/ct/fdk_pipeline.h"

namespace twinvox::cuda {
namespace {

constexpr const char* backproject_stage = "backproject";

// Tiles by the pixels that one voxel spans: up to about 1.6, 2.5, 4.5, and more.
using FineTile = TileShape<16, 16, 64, 256, 2, 48>;
using MediumTile = TileShape<16, 16, 32, 256, 3, 0>;
using CoarseTile = TileShape<32, 32, 8, 512, 2, 0>;
using SmallTile = TileShape<16, 16, 8, 256, 2, 0>;

/// Footprints change slowly from view to view, so a few views show how large they get.
constexpr size_t sampled_view_stride = 16;
/// Of shared memory: what every card gives a block, and what the driver keeps of it.
constexpr int least_block_bytes = 48 << 10, driver_block_bytes = 1024;
/// The share of footprints that may read global memory before the smallest tile takes over.
constexpr double tolerated_coarse_share = 0.25;

struct Launch {
  Device& device;
  std::span<const ViewTerms> views;
  BackprojectionWork work;
  Tilt tilt;
};

/// What the footprints of a sample of tiles and views need of shared memory.
struct Demand {
  int largest = 0;
  double share_too_large = 0;
};

template <typename Shape>
Demand demand_of(const Launch& launch, int available_floats) {
  const BackprojectionWork& work = launch.work;
  const Vec3 half = Shape::half();
  const auto centre_along = [&](int axis, double fraction) {
    return half[axis] + fraction * std::max(0.0, static_cast<double>(work.size[axis] - 1) - 2 * half[axis]);
  };
  Demand demand;
  int seen = 0, too_large = 0;
  for (size_t slot = 0; slot < launch.views.size(); slot += sampled_view_stride) {
    // 4 × 2 × 4 tiles, from face to face.
    for (int sample = 0; sample < 32; ++sample) {
      const Vec3 centre{centre_along(0, (sample & 3) / 3.0), centre_along(1, sample >> 4),
                        centre_along(2, (sample >> 2 & 3) / 3.0)};
      const TileView view = locate_tile(launch.views[slot].pixel, centre, half, work.image);
      if (view.sampling == Sampling::none) continue;
      const int pitch = Shape::pitch(view);
      ++seen;
      if (view.sampling == Sampling::direct || 4 * view.quads > pitch || view.rows * pitch > available_floats)
        ++too_large;
      demand.largest = std::max(demand.largest, view.rows * pitch);
    }
  }
  demand.share_too_large = static_cast<double>(too_large) / std::max(seen, 1);
  return demand;
}

/// Backprojects with this shape, unless more than `tolerated` of the sampled footprints would not fit.
template <typename Shape>
bool launch_if_fitting(Launch launch, double tolerated) {
  Device& device = launch.device;
  constexpr int reserved_bytes = sizeof(TileView) * FdkCapacity::max_batch_views + driver_block_bytes;
  const int block_bytes = std::min(
      device.shared_bytes_per_block(),
      std::max(device.shared_bytes_per_multiprocessor() / Shape::blocks_per_multiprocessor, least_block_bytes));
  const int available_floats = (block_bytes - reserved_bytes) / 8 / 32 * 32;
  const Demand demand = demand_of<Shape>(launch, available_floats);
  if (demand.share_too_large > tolerated) return false;
  // With room for the footprints that were not sampled.
  launch.work.footprint_floats =
      std::min(available_floats, static_cast<int>(round_up(demand.largest * 3 / 2 + 1024, 32)));

  const auto kernel = launch.tilt == Tilt::none   ? backproject_tiles<Shape, Tilt::none>
                      : launch.tilt == Tilt::roll ? backproject_tiles<Shape, Tilt::roll>
                                                  : backproject_tiles<Shape, Tilt::any>;
  device.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 8 * available_floats),
               backproject_stage);
  const int64_t* size = launch.work.size;
  const int64_t tiles = divide_up(size[0], Shape::x) * divide_up(size[1], Shape::slices) * divide_up(size[2], Shape::z);
  const int64_t updates = int64_t{Shape::x} * Shape::z * Shape::slices * launch.work.view_count;
  for (const Range part : split({0, tiles}, divide_up(tiles, divide_up(tiles, device.blocks_per_launch(updates))))) {
    launch.work.first_tile = part.begin;
    kernel<<<part.size(), Shape::threads, 8 * launch.work.footprint_floats, device.stream()>>>(launch.work);
    device.launched(backproject_stage);
  }
  return true;
}

Tilt tilt_of(std::span<const ViewTerms> views) {
  if (std::ranges::all_of(views, is_upright, &ViewTerms::pixel)) return Tilt::none;
  return std::ranges::all_of(views, has_even_depth, &ViewTerms::pixel) ? Tilt::roll : Tilt::any;
}

}  // namespace

void backproject(Device& device, const Slab& slab, std::span<const ViewTerms> views, const ViewTerms* device_views,
                 const FilteredLayout& layout, const float* filtered, float* voxels) {
  const BackprojectionWork work{.size = {slab.size[0], slab.size[1], slab.size[2]},
                                .stride = {slab.stride[0], slab.stride[1], slab.stride[2]},
                                .voxels = voxels + slab.first_voxel,
                                .views = device_views,
                                .view_count = static_cast<int>(views.size()),
                                .image = layout,
                                .filtered = filtered,
                                .footprint_floats = 0,
                                .first_tile = 0};
  const Launch launch{device, views, work, tilt_of(views)};
  const int64_t slices = slab.size[1];
  if (slices > MediumTile::slices && launch_if_fitting<FineTile>(launch, 0)) return;
  if (slices > MediumTile::slices / 2 && launch_if_fitting<MediumTile>(launch, 0)) return;
  if (!launch_if_fitting<CoarseTile>(launch, tolerated_coarse_share)) launch_if_fitting<SmallTile>(launch, 1);
}

}  // namespace twinvox::cuda

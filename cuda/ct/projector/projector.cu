#include <optional>

#include "cuda/ct/projector/footprint_course.cuh"
#include "cuda/ct/projector/joseph_course.cuh"
#include "cuda/ct/projector/kernels.cuh"
#include "cuda/ct/projector/projector.h"
#include "cuda/resources.h"

namespace twinvox::cuda {
namespace {

constexpr const char* allocating = "allocating memory";

static_assert(sizeof(TiledView) + 3 * sizeof(int) <= Projection::table_view_bytes);
static_assert(sizeof(PatchSizes) == Projection::table_patch_bytes && PatchSizes::side == Projection::table_patch_side);

/// How a block shares out a multiprocessor's memory.
struct BlockShape {
  explicit BlockShape(const Device& device) {
    constexpr int static_bytes = 64, ample_bytes = 96 << 10;
    const int bytes = device.shared_bytes_per_block() - static_bytes;
    threads = bytes > ample_bytes ? most_tile_threads : most_tile_threads / 2;
    shadows = bytes > 2 * ample_bytes ? most_shadows : bytes > ample_bytes ? most_shadows / 2 : most_shadows / 4;
    tile_width = std::min((bytes - tile_table_bytes(threads, shadows)) / tile_column_bytes, most_tile_width);
  }

  int bytes() const { return tile_table_bytes(threads, shadows) + tile_width * tile_column_bytes; }

  int threads, shadows, tile_width;
};

struct Kernels {
  decltype(&project_tiles<FootprintCourse>) project;
  decltype(&transpose_tiles<FootprintCourse>) transpose;
};

template <typename Course>
Kernels kernels_for() {
  return {project_tiles<Course>, transpose_tiles<Course>};
}

class TileProjector final : public DeviceProjector {
 public:
  TileProjector(Device& device, const Projection& scan)
      : device_(device),
        scan_(scan),
        shape_(device),
        tiling_(scan, shape_.tile_width),
        views_(device, std::span<const TiledView>(tiling_.views), allocating),
        listed_views_(device, std::span<const int>(tiling_.listed_views), allocating) {
    const Mat3 to_world = inverse(scan.frame.to_index);
    tiled_scan_ = {scan.frame,
                   to_world,
                   {},
                   views_.data(),
                   listed_views_.data(),
                   static_cast<int>(scan.stack[0]),
                   static_cast<int>(scan.stack[1]),
                   0,
                   std::ranges::any_of(scan.views, [](const ViewRays& view) { return view.cylinder.radius != 0; })};
    for (int axis = 0; axis < 3; ++axis)
      for (int part = 0; part < 3; ++part)
        tiled_scan_.steps[axis][part] = static_cast<float>(to_world.column(axis)[part]);
    tiled_scan_.run = tiling_.run;
    if (tiling_.run == 1) return;
    const float gap = gap_in_run(tiling_.run);
    for (int n = 0; n < dense_run; ++n) tiled_scan_.run_offsets[n] = static_cast<float>(n) * gap - 1;
    tiled_scan_.per_gap = 1 / gap;
    tiled_scan_.middle_to_centre = -tiled_scan_.run_offsets[run_middle];
  }

  /// From now on it is the footprint pair. False if the footprints are too large for the tiles.
  bool take_footprints() {
    constexpr int threads = 128, beam_updates = 256, most_views = 65535;
    std::array<float, 6> reaches{};
    const DeviceArray<float> found(device_, std::span<const float>(reaches), allocating);
    const int64_t blocks = divide_up(view_pixels(), threads);
    const int64_t views_a_launch = device_.blocks_per_launch(int64_t{threads} * beam_updates) / blocks;
    for (const Range views : split({0, scan_.stack[2]}, std::clamp<int64_t>(views_a_launch, 1, most_views))) {
      measure_beams<<<dim3(blocks, views.size()), threads, 0, device_.stream()>>>(
          work_on(views, 0).scan, reinterpret_cast<unsigned*>(found.data()));
      device_.launched("project");
    }
    found.download(reaches, "project");
    if (!tiling_.widen_to(reaches)) return false;
    kernels_ = kernels_for<FootprintCourse>();
    crossing_updates_ *= 8 * static_cast<int64_t>(std::pow(std::ranges::max(reaches) + 1, 2));
    return true;
  }

  void project(Range views, const float* voxels, float* pixels) override {
    const char* stage = "project";
    device_.check(cudaMemsetAsync(pixels, 0, 4 * views.size() * view_pixels(), device_.stream()), stage);
    const auto kernel = prepared(kernels_.project, stage);
    const TileWork work = work_on(views, shape_.shadows);
    for (const Range batch : batches_of(views, 1)) {
      const std::vector<RayClass> classes = tiling_.classes_of(batch);
      for (const Range group : split({0, std::ssize(classes)}, RayClasses::most)) {
        RayClasses launched;
        int64_t most_tiles = 0, all_tiles = 0, most_layers = 0, most_views = 0;
        for (int64_t at = 0; at < group.size(); ++at) {
          const RayClass& kind = launched.each[at] = classes[group.begin + at];
          most_tiles = std::max<int64_t>(most_tiles, kind.tiles()), all_tiles += kind.tiles();
          most_layers = std::max(most_layers, layers_of(kind));
          most_views = std::max<int64_t>(most_views, kind.view_count);
        }
        // A small volume has too few tiles to fill the card.
        const int64_t parts =
            std::clamp<int64_t>(int64_t{3} * device_.info().multiprocessors / all_tiles, 1, divide_up(most_views, 8));
        for (int layer = 0; layer < most_layers; ++layer) {
          kernel<<<dim3(most_tiles, parts, group.size()), shape_.threads, shape_.bytes(), device_.stream()>>>(
              work, launched, layer, voxels, pixels);
          device_.launched(stage);
        }
      }
    }
  }

  void backproject(Range views, float* pixels, float* voxels) override {
    device_.check(cudaMemsetAsync(voxels, 0, 4 * scan_.voxels(), device_.stream()), "backproject");
    add_transpose(views, pixels, voxels);
  }

  void add_transpose(Range views, const float* pixels, float* voxels) override {
    const char* stage = "backproject";
    measure(views, pixels);
    const auto kernel = prepared(kernels_.transpose, stage);
    // The more weight a tile sums at a time, the coarser is its unit. With this much, it is 2⁻²⁰ of the largest pixel.
    constexpr float most_weight = 2048;
    const TileWork work =
        work_on(views, std::clamp(static_cast<int>(most_weight / tiling_.usual_weight), 1, shape_.shadows));
    for (const Range batch :
         batches_of(views, divide_up(std::ranges::max(scan_.frame.size), int64_t{4} * tile_planes))) {
      for (const RayClass& widest : tiling_.classes_of(batch)) {
        const RayClass kind = tiling_.narrowed(widest, device_.info().multiprocessors);
        const auto& [a, b] = kind.sides;
        const auto apart = [&](int side) { return kind.sides[side].windows_apart(); };
        for (int i = 0; i < std::min(apart(0), a.count); ++i) {
          for (int j = 0; j < std::min(apart(1), b.count); ++j) {
            const TileSet set{
                {i, j}, {apart(0), apart(1)}, static_cast<int>(divide_up(a.count - i, apart(0))), longest_step(kind)};
            const dim3 blocks(set.across * divide_up(b.count - j, apart(1)), layers_of(kind));
            kernel<<<blocks, shape_.threads, shape_.bytes(), device_.stream()>>>(work, kind, set, patches_->data(),
                                                                                 pixels, voxels);
            device_.launched(stage);
          }
        }
      }
    }
  }

 private:
  int64_t view_pixels() const { return scan_.stack[0] * scan_.stack[1]; }
  int64_t layers_of(const RayClass& kind) const { return divide_up(scan_.frame.size[kind.along], tile_planes); }

  TileWork work_on(Range views, int shadows) const {
    TileWork work{tiled_scan_, shadows};
    work.scan.first_view = static_cast<int>(views.begin);
    return work;
  }

  float longest_step(const RayClass& kind) const {
    float longest = 0;
    for (const float a : {kind.sides[0].least_slope, kind.sides[0].slope_limit}) {
      for (const float b : {kind.sides[1].least_slope, kind.sides[1].slope_limit})
        longest = std::max(longest, step_of(tiled_scan_, kind.along, a, b));
    }
    return longest;
  }

  template <typename Kernel>
  Kernel prepared(Kernel kernel, const char* stage) const {
    device_.check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape_.bytes()), stage);
    return kernel;
  }

  /// As many views at a time as one launch may take through so many layers.
  std::vector<Range> batches_of(Range views, int64_t layers) const {
    constexpr int64_t launch_unit = 1 << 20;
    int64_t view_updates = crossing_updates_ * view_pixels() * layers;
    // Without bounds on the shadows, every tile tries every pixel.
    if (!std::ranges::all_of(std::span(tiling_.views).subspan(views.begin, views.size()), &TiledView::is_findable))
      view_updates *= std::ranges::max(tiling_.classes_of(views), {}, &RayClass::tiles).tiles();
    return split(views, std::max<int64_t>(device_.blocks_per_launch(launch_unit) * launch_unit / view_updates, 1));
  }

  void measure(Range views, const float* pixels) {
    constexpr int warps = 8;
    const int64_t of_view = divide_up(scan_.stack[0], PatchSizes::side) * divide_up(scan_.stack[1], PatchSizes::side);
    const int64_t count = of_view * views.size();
    if (!patches_ || patches_->size() < count) patches_.emplace(device_, count, allocating);
    measure_patches<<<divide_up(count, warps), warps * warp_threads, 0, device_.stream()>>>(
        pixels, tiled_scan_.columns, tiled_scan_.rows, count, patches_->data());
    device_.launched("backproject");
  }

  Device& device_;
  Projection scan_;
  BlockShape shape_;
  Tiling tiling_;
  DeviceArray<TiledView> views_;
  DeviceArray<int> listed_views_;
  std::optional<DeviceArray<PatchSizes>> patches_;
  TiledScan tiled_scan_{};
  Kernels kernels_ = tiling_.run == 1 ? kernels_for<JosephCourse>() : kernels_for<JosephRunCourse>();
  int64_t crossing_updates_ = 2;  // What a pixel's way through a layer costs, in slow updates of a voxel.
};

}  // namespace

std::unique_ptr<DeviceProjector> make_joseph_projector(Device& device, const Projection& scan) {
  return std::make_unique<TileProjector>(device, scan);
}

std::unique_ptr<DeviceProjector> make_footprint_projector(Device& device, const Projection& scan) {
  auto projector = std::make_unique<TileProjector>(device, scan);
  return projector->take_footprints() ? std::move(projector) : nullptr;
}

}  // namespace twinvox::cuda

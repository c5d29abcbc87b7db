#include <optional>

#include "cuda/backend.h"
#include "cuda/ct/fdk_pipeline.h"
#include "cuda/ct/joseph_kernels.cuh"

namespace twinvox::cuda {
namespace {

constexpr int samples_per_block = 256;
/// What finding a ray in double precision costs, or taking it through ten ellipsoids, in updates of a voxel.
constexpr int64_t ray_setup_updates = 64;

/// One thread for each sample of a stack of any size.
template <typename Visit>
__global__ void visit_samples(int64_t first, int64_t end, int64_t columns, int64_t rows, Visit visit) {
  const int64_t offset = first + int64_t{blockIdx.x} * samples_per_block + threadIdx.x;
  if (offset < end) visit(offset % columns, offset / columns % rows, offset / columns / rows, offset);
}

/// Calls `visit(column, row, plane, offset)` for every sample of a stack.
template <typename Visit>
void for_each_sample(Device& device, const Size3& size, const char* stage, const Visit& visit,
                     int64_t updates_per_sample = ray_setup_updates) {
  const int64_t per_launch = samples_per_block * device.blocks_per_launch(samples_per_block * updates_per_sample);
  for (const Range part : split({0, size[0] * size[1] * size[2]}, per_launch)) {
    const auto blocks = static_cast<unsigned>(divide_up(part.size(), samples_per_block));
    visit_samples<<<blocks, samples_per_block, 0, device.stream()>>>(part.begin, part.end, size[0], size[1], visit);
    device.launched(stage);
  }
}

constexpr const char* solver_stage = "iterate";

/// Nothing unless gather_upright() can take the view: no ray runs mainly along y, and the volume is clear of the
/// source.
std::optional<UprightView> as_upright(const ViewRays& view, const Projection& scan) {
  if (view.parallel || view.cylinder.radius != 0) return std::nullopt;
  const auto columns = static_cast<double>(scan.stack[0]), rows = static_cast<double>(scan.stack[1]);
  const VoxelRay first = voxel_ray(view, scan.frame, 0, 0);
  const Vec3 across = voxel_ray(view, scan.frame, 1, 0).span - first.span,
             up = voxel_ray(view, scan.frame, 0, 1).span - first.span;
  const double width = std::hypot(across.x, across.z);
  const auto depth_of = [&](const Vec3& span) { return (across.x * span.z - across.z * span.x) / width; };
  const double depth = depth_of(first.span),
               steepest = std::max(std::abs(first.span.y), std::abs(first.span.y + rows * up.y));
  constexpr double negligible_voxels = 1e-7;  // Of tilt, from one end of the detector to the other.
  constexpr double steepest_rise = 0.7;       // Below 1 / √2, where a diagonal ray would run mainly along y.
  constexpr double least_depth = 0.05;        // As a share of the detector's.
  bool fits = std::abs(across.y) * columns < negligible_voxels && std::hypot(up.x, up.z) * rows < negligible_voxels &&
              steepest < steepest_rise * std::abs(depth) && columns * rows < INT32_MAX;
  for (const int64_t x : {int64_t{-1}, scan.frame.size[0]}) {
    for (const int64_t z : {int64_t{-1}, scan.frame.size[2]}) {
      fits =
          fits && depth_of(Vec3{static_cast<double>(x), 0, static_cast<double>(z)} - first.start) / depth > least_depth;
    }
  }
  if (!fits) return std::nullopt;
  const auto narrow = [](double value) { return static_cast<float>(value); };
  return UprightView{narrow(first.start.x), narrow(first.start.y), narrow(first.start.z),
                     narrow(first.span.x),  narrow(first.span.y),  narrow(first.span.z),
                     narrow(across.x),      narrow(across.z),      narrow(up.y)};
}

std::vector<UprightView> upright_views(const Projection& scan) {
  std::vector<UprightView> views;
  for (const ViewRays& view : scan.views) {
    const std::optional<UprightView> upright = as_upright(view, scan);
    if (!upright) return {};
    views.push_back(*upright);
  }
  return views;
}

class JosephProjector final : public ResidentProjector {
 public:
  JosephProjector(Device& device, const Projection& scan)
      : device_(device),
        scan_(scan),
        volume_{scan.frame.size[0], scan.frame.size[1], scan.frame.size[2]},
        views_(device, scan.views, solver_stage),
        spare_(device, volume_[0] * volume_[1] * volume_[2], solver_stage) {
    const std::vector<UprightView> upright = upright_views(scan);
    constexpr int64_t most_blocks = 65535;  // CUDA's limit on a launch's second and third axes.
    if (upright.empty() || volume_[2] > most_blocks * gather_depth || volume_[1] > most_blocks * gathered_run) return;
    upright_.emplace(device, std::span(upright), solver_stage);
    courses_.emplace(device, scan.stack[0] * scan.stack[2], solver_stage);
    for_each_sample(device, {scan.stack[0], 1, scan.stack[2]}, solver_stage,
                    FindColumnCourse{scan.frame, views_.data(), courses_->data()});
  }

  void project(Range views, const float* voxels, float* pixels) override {
    // Copying the volume costs about as much as two views.
    float* swapped = views.size() > 2 ? reinterpret_cast<float*>(spare_.data()) : nullptr;
    if (swapped != nullptr) {
      for_each_sample(device_, {volume_[2], volume_[1], volume_[0]}, "project", SwapAxes{scan_.frame, voxels, swapped});
    }
    for_each_sample(device_, stack_of(views), "project",
                    SumRay{scan_.frame, views_.data() + views.begin, voxels, swapped, pixels}, ray_updates());
  }

  void backproject(Range views, float* pixels, float* voxels) override { transpose(views, pixels, voxels, false); }

  void transpose(Range views, float* pixels, float* voxels, bool adds) {
    upright_ ? gather(views, pixels, voxels, adds) : spread(views, pixels, voxels, adds);
  }

 private:
  Size3 stack_of(Range views) const { return {scan_.stack[0], scan_.stack[1], views.size()}; }
  int64_t ray_updates() const { return ray_setup_updates + 4 * std::max({volume_[0], volume_[1], volume_[2]}); }

  void gather(Range views, float* pixels, float* voxels, bool adds) {
    const int64_t columns = scan_.stack[0], rows = scan_.stack[1];
    for_each_sample(device_, stack_of(views), "backproject",
                    ScaleByStep{scan_.frame, views_.data() + views.begin, pixels});
    const dim3 blocks(divide_up(volume_[0], gather_width), divide_up(volume_[2], gather_depth),
                      divide_up(volume_[1], gathered_run));
    constexpr int64_t update_unit = 1 << 20;
    const int64_t view_updates = std::max(4 * spare_.size(), columns * rows * ray_updates());
    const int64_t per_launch =
        std::max<int64_t>(device_.blocks_per_launch(update_unit) * update_unit / view_updates, 1);
    for (const Range part : split(views, per_launch)) {
      gather_upright<<<blocks, dim3(gather_width, gather_depth), 0, device_.stream()>>>(
          scan_.frame, upright_->data() + part.begin, static_cast<int>(part.size()),
          courses_->data() + part.begin * columns, pixels + (part.begin - views.begin) * columns * rows,
          static_cast<int>(columns), static_cast<int>(rows), adds || part.begin > views.begin, voxels);
      device_.launched("backproject");
    }
  }

  void spread(Range views, const float* pixels, float* voxels, bool adds) {
    // No sum overflows, even if every ray crosses one voxel.
    const int64_t count = views.size() * scan_.stack[0] * scan_.stack[1];
    const double unit = CudaLoops(device_, solver_stage).sum(count, Magnitude{pixels}) * scan_.longest_step * 0x1p-62;
    device_.check(cudaMemsetAsync(spare_.data(), 0, spare_.size() * sizeof(FixedSum), device_.stream()), "backproject");
    if (unit > 0) {
      for_each_sample(device_, stack_of(views), "backproject",
                      SpreadRay{scan_.frame, views_.data() + views.begin, pixels, unit, spare_.data()}, ray_updates());
    }
    for_each_sample(device_, volume_, "backproject", TakeSum{spare_.data(), unit, adds, voxels});
  }

  Device& device_;
  Projection scan_;
  Size3 volume_;
  DeviceArray<ViewRays> views_;
  DeviceArray<FixedSum> spare_;  ///< The swapped volume, or the sums of a transpose.
  std::optional<DeviceArray<UprightView>> upright_;
  std::optional<DeviceArray<ColumnCourse>> courses_;
};

class CudaCtOperations final : public CtOperations {
 public:
  explicit CudaCtOperations(Device& device) : device_(device) {}

  Memory fdk_memory(const ViewFilter& filter, const FdkCapacity& capacity) const override {
    return fdk_pipeline_memory(device_, filter, capacity);
  }

  std::unique_ptr<FdkPipeline> start_fdk(const ViewFilter& filter, const FdkCapacity& capacity) override {
    return make_fdk_pipeline(device_, filter, capacity);
  }

  void weight_columns(const Size3& size, std::span<const float> weights, std::span<float> pixels) override {
    const char* stage = "weight";
    const DeviceArray<float> device_weights(device_, weights, stage), device_pixels(device_, pixels, stage);
    const auto weigh = [factors = device_weights.data(), out = device_pixels.data(), columns = size[0]] __device__(
                           int64_t column, int64_t /*row*/, int64_t view, int64_t offset) {
      out[offset] *= factors[view * columns + column];
    };
    for_each_sample(device_, size, stage, weigh);
    device_pixels.download(pixels, stage);
  }

  void apply(const Projection& task) override {
    JosephProjector projector(device_, task);
    const DeviceArray<float> input(device_, task.input, solver_stage);
    DeviceArray<float> output(device_, std::ssize(task.output), solver_stage);
    if (task.transposed) {
      output.upload(task.output, solver_stage);
      projector.transpose({0, task.stack[2]}, input.data(), output.data(), true);
    } else {
      projector.project({0, task.stack[2]}, input.data(), output.data());
    }
    output.download(task.output, solver_stage);
  }

  std::unique_ptr<ResidentProjector> open_projector(const Projection& scan) override {
    return std::make_unique<JosephProjector>(device_, scan);
  }

  void project_ellipsoids(std::span<const Ellipsoid> shapes, std::span<const ViewRays> views, const Size3& size,
                          std::span<float> pixels) override {
    const char* stage = "project";
    const DeviceArray<Ellipsoid> device_shapes(device_, shapes, stage);
    const DeviceArray<ViewRays> device_views(device_, views, stage);
    const DeviceArray<float> result(device_, std::ssize(pixels), stage);
    const auto project = [all = device_shapes.data(), count = static_cast<int>(shapes.size()),
                          rays = device_views.data(),
                          out = result.data()] __device__(int64_t column, int64_t row, int64_t view, int64_t offset) {
      const Ray ray = rays[view].through(static_cast<double>(column), static_cast<double>(row));
      out[offset] = static_cast<float>(line_integral(all, count, ray));
    };
    for_each_sample(device_, size, stage, project);
    result.download(pixels, stage);
  }

  void draw_ellipsoids(std::span<const Ellipsoid> shapes, const Grid& grid, Range slices,
                       std::span<float> voxels) override {
    const char* stage = "draw";
    const DeviceArray<Ellipsoid> device_shapes(device_, shapes, stage);
    const DeviceArray<float> result(device_, std::ssize(voxels), stage);
    const auto draw = [all = device_shapes.data(), count = static_cast<int>(shapes.size()), origin = grid.origin,
                       steps = grid.steps(), first_slice = slices.begin,
                       out = result.data()] __device__(int64_t x, int64_t y, int64_t z, int64_t offset) {
      const Vec3 index{static_cast<double>(x), static_cast<double>(y), static_cast<double>(z + first_slice)};
      out[offset] = static_cast<float>(density_at(all, count, origin + steps * index));
    };
    for_each_sample(device_, {grid.size[0], grid.size[1], slices.size()}, stage, draw);
    result.download(voxels, stage);
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<CtOperations> make_ct_operations(Device& device) { return std::make_unique<CudaCtOperations>(device); }

}  // namespace twinvox::cuda

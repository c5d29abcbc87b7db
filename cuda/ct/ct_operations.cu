#include <optional>

#include "cuda/backend.h"
#include "cuda/ct/fdk_pipeline.h"
#include "cuda/ct/projection_stream.h"
#include "cuda/ct/projector/projector.h"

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
void for_each_sample(Device& device, const Size3& size, const char* stage, const Visit& visit) {
  const int64_t per_launch = samples_per_block * device.blocks_per_launch(samples_per_block * ray_setup_updates);
  for (const Range part : split({0, size[0] * size[1] * size[2]}, per_launch)) {
    const auto blocks = static_cast<unsigned>(divide_up(part.size(), samples_per_block));
    visit_samples<<<blocks, samples_per_block, 0, device.stream()>>>(part.begin, part.end, size[0], size[1], visit);
    device.launched(stage);
  }
}

class CudaCtOperations final : public CtOperations {
 public:
  explicit CudaCtOperations(Device& device) : device_(device) {}

  bool corrects_views() const override { return true; }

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
    const char* stage = task.transposed ? "backproject" : "project";
    const std::unique_ptr<DeviceProjector> projector = open_projector(task);
    const DeviceArray<float> input(device_, task.input, stage);
    DeviceArray<float> output(device_, std::ssize(task.output), stage);
    if (task.transposed) {
      output.upload(task.output, stage);
      projector->add_transpose({0, task.stack[2]}, input.data(), output.data());
    } else {
      projector->project({0, task.stack[2]}, input.data(), output.data());
    }
    output.download(task.output, stage);
  }

  std::unique_ptr<DeviceProjector> open_projector(const Projection& scan) override {
    return make_joseph_projector(device_, scan);
  }

  std::unique_ptr<DeviceProjector> open_footprints(const Projection& scan) override {
    return make_footprint_projector(device_, scan);
  }

  bool stream(const StreamedProjection& task, DeviceProjector& projector) override {
    if (!stream_) stream_.emplace(device_);
    stream_->run(task, projector);
    return true;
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
  std::optional<ProjectionStream> stream_;  // It is kept, since pinning its buffers is slow.
};

}  // namespace

std::unique_ptr<CtOperations> make_ct_operations(Device& device) { return std::make_unique<CudaCtOperations>(device); }

}  // namespace twinvox::cuda

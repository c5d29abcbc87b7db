#include "cuda/ct/ct_operations.h"
#include "cuda/ct/fdk_pipeline.h"
#include "cuda/ct/projector.h"
#include "cuda/ct/sample_threads.cuh"
#include "cuda/resources.h"

namespace twinvox::cuda {
namespace {

struct WeightPixel {
  const float* weights;
  float* pixels;
  int64_t columns;

  __device__ void operator()(int64_t column, int64_t /*row*/, int64_t view, int64_t offset) const {
    pixels[offset] *= weights[view * columns + column];
  }
};

struct ProjectPixel {
  const Ellipsoid* shapes;
  int count;
  const ViewRays* views;
  float* pixels;

  __device__ void operator()(int64_t column, int64_t row, int64_t view, int64_t offset) const {
    const Ray ray = views[view].through(static_cast<double>(column), static_cast<double>(row));
    pixels[offset] = static_cast<float>(line_integral(shapes, count, ray));
  }
};

struct DrawVoxel {
  const Ellipsoid* shapes;
  int count;
  Vec3 origin;
  Mat3 steps;
  int64_t first_slice;
  float* voxels;

  __device__ void operator()(int64_t x, int64_t y, int64_t z, int64_t offset) const {
    const Vec3 index{static_cast<double>(x), static_cast<double>(y), static_cast<double>(z + first_slice)};
    voxels[offset] = static_cast<float>(density_at(shapes, count, origin + steps * index));
  }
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
    for_each_sample(device_, size, stage, WeightPixel{device_weights.data(), device_pixels.data(), size[0]});
    device_pixels.download(pixels, stage);
  }

  void apply(const Projection& task) override { apply_projection(device_, task); }

  std::unique_ptr<ResidentProjector> open_projector(const Projection& scan) override {
    return make_projector(device_, scan);
  }

  void project_ellipsoids(std::span<const Ellipsoid> shapes, std::span<const ViewRays> views, const Size3& size,
                          std::span<float> pixels) override {
    const char* stage = "project";
    const DeviceArray<Ellipsoid> device_shapes(device_, shapes, stage);
    const DeviceArray<ViewRays> device_views(device_, views, stage);
    const DeviceArray<float> result(device_, std::ssize(pixels), stage);
    for_each_sample(
        device_, size, stage,
        ProjectPixel{device_shapes.data(), static_cast<int>(shapes.size()), device_views.data(), result.data()});
    result.download(pixels, stage);
  }

  void draw_ellipsoids(std::span<const Ellipsoid> shapes, const Grid& grid, Range slices,
                       std::span<float> voxels) override {
    const char* stage = "draw";
    const DeviceArray<Ellipsoid> device_shapes(device_, shapes, stage);
    const DeviceArray<float> result(device_, std::ssize(voxels), stage);
    for_each_sample(device_, {grid.size[0], grid.size[1], slices.size()}, stage,
                    DrawVoxel{device_shapes.data(), static_cast<int>(shapes.size()), grid.origin, grid.steps(),
                              slices.begin, result.data()});
    result.download(voxels, stage);
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<CtOperations> make_ct_operations(Device& device) { return std::make_unique<CudaCtOperations>(device); }

}  // namespace twinvox::cuda

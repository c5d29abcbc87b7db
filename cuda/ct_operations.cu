#include <algorithm>

#include "backend/projection.h"
#include "cuda/ct_operations.h"
#include "cuda/fdk_pipeline.h"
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

struct SumRay {
  VoxelFrame frame;
  const ViewRays* views;
  const float* voxels;
  float* pixels;

  __device__ void operator()(int64_t column, int64_t row, int64_t view, int64_t offset) const {
    pixels[offset] = sum_along(voxel_ray(views[view], frame, column, row), frame, voxels);
  }
};

/// Sums of integers are the same in any order, which sums of floats are not.
using FixedSum = unsigned long long;

struct ClearSum {
  FixedSum* sums;

  __device__ void operator()(int64_t /*x*/, int64_t /*y*/, int64_t /*z*/, int64_t offset) const { sums[offset] = 0; }
};

struct SpreadRay {
  VoxelFrame frame;
  const ViewRays* views;
  const float* pixels;
  double unit;
  FixedSum* sums;

  __device__ void operator()(int64_t column, int64_t row, int64_t view, int64_t offset) const {
    const auto value = static_cast<float>(pixels[offset] / unit);
    if (value == 0) return;
    walk_ray(voxel_ray(views[view], frame, column, row), frame, 0, frame.size[1], [&](int64_t voxel, float weight) {
      atomicAdd(sums + voxel, static_cast<FixedSum>(__float2ll_rn(weight * value)));
    });
  }
};

struct AddSum {
  const FixedSum* sums;
  double unit;
  float* voxels;

  __device__ void operator()(int64_t /*x*/, int64_t /*y*/, int64_t /*z*/, int64_t offset) const {
    voxels[offset] += static_cast<float>(unit * static_cast<double>(static_cast<long long>(sums[offset])));
  }
};

constexpr int samples_per_block = 256;

template <typename Visit>
__global__ void visit_samples(int64_t first, int64_t end, int64_t columns, int64_t rows, Visit visit) {
  const int64_t offset = first + int64_t{blockIdx.x} * samples_per_block + threadIdx.x;
  if (offset < end) visit(offset % columns, offset / columns % rows, offset / columns / rows, offset);
}

/// Calls `visit(column, row, plane, offset)` for every sample of a stack. The default cost is that of a ray through
/// ten ellipsoids in double precision.
template <typename Visit>
void for_each_sample(Device& device, const Size3& size, const char* stage, const Visit& visit,
                     int64_t updates_per_sample = 64) {
  const int64_t per_launch = samples_per_block * device.blocks_per_launch(samples_per_block * updates_per_sample);
  for (const Range part : split({0, size[0] * size[1] * size[2]}, per_launch)) {
    const auto blocks = static_cast<unsigned>(divide_up(part.size(), samples_per_block));
    visit_samples<<<blocks, samples_per_block, 0, device.stream()>>>(part.begin, part.end, size[0], size[1], visit);
    device.launched(stage);
  }
}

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

  void apply(const Projection& task) override {
    const char* stage = task.transposed ? "backproject" : "project";
    const Size3 volume{task.frame.size[0], task.frame.size[1], task.frame.size[2]};
    const int64_t ray_updates = 64 + 4 * std::max({volume[0], volume[1], volume[2]});
    const DeviceArray<ViewRays> views(device_, task.views, stage);
    const DeviceArray<float> input(device_, task.input, stage);
    if (!task.transposed) {
      const DeviceArray<float> pixels(device_, std::ssize(task.output), stage);
      for_each_sample(device_, task.stack, stage, SumRay{task.frame, views.data(), input.data(), pixels.data()},
                      ray_updates);
      pixels.download(task.output, stage);
      return;
    }
    // No sum overflows, even if every ray crosses one voxel.
    double total = 0;
    for (const float pixel : task.input) total += std::fabs(pixel);
    if (total == 0) return;
    const double unit = total * task.longest_step * 0x1p-62;
    const DeviceArray<FixedSum> sums(device_, std::ssize(task.output), stage);
    const DeviceArray<float> voxels(device_, std::span<const float>(task.output), stage);
    for_each_sample(device_, volume, stage, ClearSum{sums.data()});
    for_each_sample(device_, task.stack, stage, SpreadRay{task.frame, views.data(), input.data(), unit, sums.data()},
                    ray_updates);
    for_each_sample(device_, volume, stage, AddSum{sums.data(), unit, voxels.data()});
    voxels.download(task.output, stage);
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

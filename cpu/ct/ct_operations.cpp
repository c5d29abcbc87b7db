#include "core/parallel.h"
#include "cpu/backend.h"
#include "cpu/ct/beam_projector.h"
#include "cpu/ct/fan_projector.h"
#include "cpu/ct/fdk_pipeline.h"
#include "cpu/ct/packet_projector.h"

namespace twinvox::cpu {
namespace {

/// Calls `visit(column, row, plane, offset)` for every sample of a stack.
template <typename Visit>
void for_each_sample(const Size3& size, const Visit& visit) {
  constexpr int64_t task_samples = 16384;  // Enough to be worth a thread's waking.
  const std::vector<Range> parts = split({0, size[1] * size[2]}, divide_up(task_samples, size[0]));
  parallel_for(std::ssize(parts), [&](int64_t part) {
    for (int64_t line = parts[part].begin; line < parts[part].end; ++line) {
      const int64_t row = line % size[1], plane = line / size[1];
      for (int64_t column = 0; column < size[0]; ++column) visit(column, row, plane, line * size[0] + column);
    }
  });
}

class CpuCtOperations final : public CtOperations {
 public:
  Memory fdk_memory(const ViewFilter& filter, const FdkCapacity& capacity) const override {
    return fdk_pipeline_memory(filter, capacity);
  }

  std::unique_ptr<FdkPipeline> start_fdk(const ViewFilter& filter, const FdkCapacity& capacity) override {
    return make_fdk_pipeline(filter, capacity);
  }

  void weight_columns(const Size3& size, std::span<const float> weights, std::span<float> pixels) override {
    for_each_sample(size, [&](int64_t column, int64_t, int64_t view, int64_t offset) {
      pixels[offset] *= weights[view * size[0] + column];
    });
  }

  void apply(const Projection& task) override {
    apply_by_packets(task, apply_by_fans(task, volume_copy_), volume_copy_);
  }

  bool apply_footprints(const Projection& task) override {
    apply_by_beams(task, volume_copy_);
    return true;
  }

  void project_ellipsoids(std::span<const Ellipsoid> shapes, std::span<const ViewRays> views, const Size3& size,
                          std::span<float> pixels) override {
    for_each_sample(size, [&](int64_t column, int64_t row, int64_t view, int64_t offset) {
      const Ray ray = views[view].through(static_cast<double>(column), static_cast<double>(row));
      pixels[offset] = static_cast<float>(line_integral(shapes.data(), static_cast<int>(shapes.size()), ray));
    });
  }

  void draw_ellipsoids(std::span<const Ellipsoid> shapes, const Grid& grid, Range slices,
                       std::span<float> voxels) override {
    const Mat3 steps = grid.steps();
    for_each_sample({grid.size[0], grid.size[1], slices.size()}, [&](int64_t x, int64_t y, int64_t z, int64_t offset) {
      const Vec3 point = grid.origin + steps * to_vector({x, y, z + slices.begin});
      voxels[offset] = static_cast<float>(density_at(shapes.data(), static_cast<int>(shapes.size()), point));
    });
  }

 private:
  KeptPages volume_copy_;
};

}  // namespace

std::unique_ptr<CtOperations> make_ct_operations() { return std::make_unique<CpuCtOperations>(); }

}  // namespace twinvox::cpu

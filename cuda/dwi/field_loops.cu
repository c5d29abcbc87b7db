#include "backend/field_engine.h"
#include "cuda/block_sum.cuh"
#include "cuda/convolve.h"
#include "cuda/dwi/field_loops.h"
#include "cuda/resources.h"
#include "cuda/voxel_threads.cuh"

namespace twinvox::cuda {
namespace {

constexpr const char* field_stage = "estimating the field";
/// Sums are shared among at most this many blocks, whatever the card, so that they repeat.
constexpr int summing_blocks = 256, most_partial_sums = summing_blocks * PoseProducts::sums;

template <typename Step>
__global__ void step_each(Int3 size, Step step) {
  const int offset = thread_offset();
  if (offset < size.product()) step(voxel_in(offset, size), offset);
}

template <typename Step>
__global__ void sum_steps(Int3 size, Step step, double* partial) {
  float sums[Step::sums] = {};
  for (int offset = thread_offset(); offset < size.product(); offset += static_cast<int>(gridDim.x) * voxel_threads) {
    step(voxel_in(offset, size), offset, sums);
  }
#pragma unroll
  for (int k = 0; k < Step::sums; ++k) sum_block(sums[k], partial + int64_t{k} * gridDim.x + blockIdx.x);
}

__global__ void dot_rows(const float* rows, const float* vector, int64_t length, double* partial) {
  const float* row = rows + blockIdx.y * length;
  float sum = 0;
  for (int64_t at = thread_offset(); at < length; at += int64_t{gridDim.x} * voxel_threads) sum += row[at] * vector[at];
  sum_block(sum, partial + int64_t{blockIdx.y} * gridDim.x + blockIdx.x);
}

__global__ void map_band(const float* __restrict__ in, Int3 size, Int3 mapped, int axis, BandView band, bool adds,
                         float* __restrict__ out) {
  const int offset = thread_offset();
  if (offset >= mapped.product()) return;
  const Int3 voxel = voxel_in(offset, mapped);
  const float* line = in + blockIdx.y * size.product() + offset_of(voxel.with(axis, band.first[voxel[axis]]), size);
  const float* weights = band.weights + int64_t{voxel[axis]} * band.width;
  const int64_t stride = stride_of(axis, size);
  float& result = out[blockIdx.y * mapped.product() + offset];
  float sum = adds ? result : 0;
  for (int k = 0; k < band.width; ++k) sum += weights[k] * line[k * stride];
  result = sum;
}

/// What FieldEngineOn asks for.
class FieldLoops {
 public:
  explicit FieldLoops(Device& device)
      : device_(device), partial_(allocate<double>(most_partial_sums)), periodic_(allocate<EpiWarp>(1)) {}

  static Memory cost_of(int64_t bytes) { return {.device = bytes + (4 << 20)}; }

  template <typename T>
  std::shared_ptr<T> allocate(int64_t count) {
    const auto array = std::make_shared<DeviceArray<T>>(device_, count, field_stage);
    device_.check(cudaMemsetAsync(array->data(), 0, count * sizeof(T), device_.stream()), field_stage);
    return {array, array->data()};
  }
  template <typename T>
  void upload(std::span<const T> values, T* to) {
    device_.check(cudaMemcpyAsync(to, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, device_.stream()),
                  field_stage);
  }
  template <typename T>
  void download(const T* from, std::span<T> values) {
    device_.check(cudaMemcpyAsync(values.data(), from, values.size_bytes(), cudaMemcpyDeviceToHost, device_.stream()),
                  field_stage);
    device_.synchronize(field_stage);
  }

  template <typename Step>
  void each(Int3 size, const Step& step) {
    step_each<<<voxel_blocks(size.product(), 1), voxel_threads, 0, device_.stream()>>>(size, step);
  }

  template <typename Step>
  std::array<double, Step::sums> sum(Int3 size, const Step& step) {
    const int blocks = blocks_for(size.product());
    sum_steps<<<blocks, voxel_threads, 0, device_.stream()>>>(size, step, partial_.get());
    std::array<double, Step::sums> totals{};
    gather(blocks, totals);
    return totals;
  }

  std::vector<double> dots(const float* rows, int64_t row_count, const float* vector, int64_t length) {
    const int blocks = blocks_for(length);
    std::vector<double> totals(row_count);
    for (int64_t first = 0, count = 0; first < row_count; first += count) {
      count = std::min<int64_t>(most_partial_sums / blocks, row_count - first);
      dot_rows<<<dim3(blocks, count), voxel_threads, 0, device_.stream()>>>(rows + first * length, vector, length,
                                                                            partial_.get());
      gather(blocks, std::span(totals).subspan(first, count));
    }
    return totals;
  }

  void map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) {
    const Int3 mapped = size.with(axis, band.outputs);
    map_band<<<voxel_blocks(mapped.product(), volumes), voxel_threads, 0, device_.stream()>>>(in, size, mapped, axis,
                                                                                              band, adds, out);
  }

  void filter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis, float* scratch,
              float* out) {
    EpiWarp periodic;
    periodic.axis = periodic_axis;
    upload<EpiWarp>({&periodic, 1}, periodic_.get());
    float* const targets[3] = {scratch, scratch + padded(size).product(), out};
    for (int axis = 0; axis < 3; ++axis) {
      convolve_axis(device_, axis == 0 ? in : targets[axis - 1], size, 1, axis, filters[axis], periodic_.get(),
                    spline_padding, targets[axis]);
      size = size.with(axis, size[axis] + 2 * spline_padding);
    }
  }

 private:
  static int blocks_for(int64_t length) { return std::min<int64_t>(summing_blocks, divide_up(length, voxel_threads)); }

  /// The kernels here take microseconds, and a sum ends each short run of them, so one check covers the run.
  void gather(int blocks, std::span<double> totals) {
    device_.launched(field_stage);
    std::vector<double> parts(blocks * totals.size());
    download<double>(partial_.get(), parts);
    for (size_t k = 0; k < parts.size(); ++k) totals[k / blocks] += parts[k];
  }

  Device& device_;
  std::shared_ptr<double> partial_;
  std::shared_ptr<EpiWarp> periodic_;
};

class CudaFieldOperations final : public FieldOperations {
 public:
  explicit CudaFieldOperations(Device& device) : device_(device) {}

  std::unique_ptr<FieldEngine> open(const FieldProblem& problem, const Admit& admit) override {
    device_.bind();
    return std::make_unique<FieldEngineOn<FieldLoops>>(FieldLoops(device_), problem, admit);
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<FieldOperations> make_field_operations(Device& device) {
  return std::make_unique<CudaFieldOperations>(device);
}

}  // namespace twinvox::cuda

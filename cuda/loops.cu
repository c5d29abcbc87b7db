#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/system_error.h>

#include <cub/block/block_reduce.cuh>
#include <numeric>

#include "cuda/convolve.h"
#include "cuda/loops.h"
#include "cuda/resources.h"
#include "cuda/voxel_threads.cuh"

namespace twinvox::cuda {
namespace {

/// A sum is shared among blocks by its length alone, whatever the card, so that it repeats. Vectors of CT are long
/// enough to need the whole card; a field's grids are not, and have many sums at once.
constexpr int element_sum_blocks = 2048, voxel_sum_blocks = 256;
/// Fewer blocks leave the host less to add.
constexpr int least_thread_elements = 4;

int sum_blocks(int64_t threads, int most) { return std::min<int64_t>(most, divide_up(threads, voxel_threads)); }

/// Writes the sum over the block's threads.
__device__ void sum_block(double value, double* out) {
  using Reduce = cub::BlockReduce<double, voxel_threads>;
  __shared__ Reduce::TempStorage storage;
  __syncthreads();  // The sum before has been read.
  const double sum = Reduce(storage).Sum(value);
  if (threadIdx.x == 0) *out = sum;
}

template <typename Step>
struct AtVoxel {
  Int3 size;
  Step step;

  __device__ void operator()(int offset) const { step(voxel_in(offset, size), offset); }
};

template <typename Step>
__global__ void sum_elements(int64_t count, Step step, double* partial) {
  double sum = 0;
  for (int64_t at = thread_offset(); at < count; at += int64_t{gridDim.x} * voxel_threads) sum += step(at);
  sum_block(sum, partial + blockIdx.x);
}

template <typename Step>
__global__ void sum_voxels(Int3 size, Step step, double* partial) {
  float sums[Step::sums] = {};
  for (int offset = thread_offset(); offset < size.product(); offset += static_cast<int>(gridDim.x) * voxel_threads) {
    step(voxel_in(offset, size), offset, sums);
  }
#pragma unroll
  for (int k = 0; k < Step::sums; ++k) sum_block(sums[k], partial + int64_t{k} * gridDim.x + blockIdx.x);
}

/// See maths/team.h.
struct BlockTeam {
  static constexpr int lanes = 1;
  using Floats = float;

  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }
  __device__ static void sync() { __syncthreads(); }
  /// Each warp makes the whole sum, so none waits for another.
  __device__ static float dot(const float* a, const float* b, int first, int end) {
    float sum = 0;
    for (int at = first + rank() % 32; at < end; at += 32) sum += a[at] * b[at];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    return sum;
  }
  __device__ static float& at(float* first) { return *first; }
  __device__ static float at(const float* first) { return *first; }
  __device__ static float counting_from(int first) { return static_cast<float>(first); }
};

template <typename Step>
__global__ __launch_bounds__(Step::gpu_threads) void step_items(int64_t count, Step step) {
  for (int64_t item = blockIdx.x; item < count; item += gridDim.x)
    step(item, BlockTeam(), step.scratch.data + blockIdx.x * step.scratch.floats);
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

/// Queues a step, and returns how many blocks leave partial sums.
template <typename Step>
int launch_step(Device& device, const char* stage, const Loops::Extent& extent, const Step& step) {
  const auto policy = thrust::cuda::par_nosync.on(device.stream());
  int blocks = 0;
  if constexpr (TeamStep<Step>) {
    const auto teams = static_cast<int>(std::min<int64_t>(step.scratch.teams, extent.count));
    step_items<<<teams, Step::gpu_threads, 0, device.stream()>>>(extent.count, step);
    device.launched(stage);
  } else if constexpr (SummedElementStep<Step>) {
    blocks = sum_blocks(divide_up(extent.count, least_thread_elements), element_sum_blocks);
    sum_elements<<<blocks, voxel_threads, 0, device.stream()>>>(extent.count, step, device.partial_sums());
  } else if constexpr (ElementStep<Step>) {
    thrust::for_each_n(policy, thrust::counting_iterator<int64_t>(0), extent.count, step);
  } else if constexpr (SummedVoxelStep<Step>) {
    static_assert(Step::sums * voxel_sum_blocks <= Device::most_partial_sums);
    blocks = sum_blocks(extent.count, voxel_sum_blocks);
    sum_voxels<<<blocks, voxel_threads, 0, device.stream()>>>(extent.size, step, device.partial_sums());
  } else {
    thrust::for_each_n(policy, thrust::counting_iterator<int>(0), extent.count, AtVoxel<Step>{extent.size, step});
  }
  return blocks;
}

}  // namespace

// Many steps take microseconds, and a mark would double their launches. So only a call that waits, or
// a step of teams, queues one.
void CudaLoops::run(const Extent& extent, const AnyStep& any, std::span<double> totals) {
  if (extent.count == 0) return;
  try {
    const int blocks = std::visit([&](const auto& step) { return launch_step(device_, stage_, extent, step); }, any);
    if (blocks > 0) gather(blocks, totals);
  } catch (const thrust::system_error& error) {
    device_.check(static_cast<cudaError_t>(error.code().value()), stage_);
  }
}

void CudaLoops::gather(int blocks, std::span<double> totals) {
  device_.launched(stage_);
  device_.synchronize(stage_);
  const double* partial = device_.partial_sums();
  for (double& total : totals) {
    total = std::accumulate(partial, partial + blocks, total);
    partial += blocks;
  }
}

std::vector<double> CudaLoops::dots(const float* rows, int64_t row_count, const float* vector, int64_t length) {
  const int blocks = sum_blocks(length, voxel_sum_blocks);
  std::vector<double> totals(row_count);
  for (const Range part : split({0, row_count}, Device::most_partial_sums / blocks)) {
    dot_rows<<<dim3(blocks, part.size()), voxel_threads, 0, device_.stream()>>>(rows + part.begin * length, vector,
                                                                                length, device_.partial_sums());
    gather(blocks, std::span(totals).subspan(part.begin, part.size()));
  }
  return totals;
}

void CudaLoops::map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) {
  const Int3 mapped = size.with(axis, band.outputs);
  map_band<<<voxel_blocks(mapped.product(), volumes), voxel_threads, 0, device_.stream()>>>(in, size, mapped, axis,
                                                                                            band, adds, out);
}

void CudaLoops::prefilter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis,
                          float* scratch, float* out) {
  convolve(device_, in, size, 1, filters, periodic_axis, nullptr, spline_padding,
           {scratch, scratch + padded(size).product(), out});
}

std::shared_ptr<void> CudaLoops::allocate(int64_t bytes) {
  const auto array = std::make_shared<DeviceArray<std::byte>>(device_, bytes, stage_);
  device_.check(cudaMemsetAsync(array->data(), 0, bytes, device_.stream()), stage_);
  return {array, array->data()};
}

void CudaLoops::upload(std::span<const std::byte> from, void* to) {
  device_.check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, device_.stream()), stage_);
}

void CudaLoops::download(const void* from, std::span<std::byte> to) {
  device_.launched(stage_);
  device_.check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, device_.stream()), stage_);
  device_.synchronize(stage_);
}

}  // namespace twinvox::cuda

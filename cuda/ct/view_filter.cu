#include "cuda/ct/fdk_pipeline.h"
#include "cuda/fft.cuh"

namespace twinvox::cuda {
namespace {

constexpr int most_threads = 512;
constexpr const char* filter_stage = "filter";

struct FilterWork {
  RowLayout row;
  const float* taper;
  const float* vertical_taps;
  int vertical_reach;
  const Complex<float>* spectrum;
  const Twiddles<float>* twiddles;
  int length;
  Complex<float>* long_rows;

  const ViewTerms* views;
  const float* staged;
  int first_measured_row, measured_rows, first_filtered_row;
  FilteredLayout layout;
  float* filtered;
};

__device__ float input_sample(const FilterWork& work, const CosineWeight& cosine, const float* staged, int row,
                              int index) {
  const int first = max(row - work.vertical_reach, work.first_measured_row);
  const int last = min(row + work.vertical_reach, work.first_measured_row + work.measured_rows - 1);
  return filter_input(work.row, work.taper, index, [&](int column) {
    const auto weighted = [&](int source) {
      const float pixel = staged[int64_t{source - work.first_measured_row + 1} * work.row.measured_columns + column];
      return pixel * (staged[column] * cosine(column, source));
    };
    if (work.vertical_reach == 0) return work.vertical_taps[0] * weighted(row);
    float sum = 0;
#pragma unroll 1
    for (int source = first; source <= last; ++source) sum += work.vertical_taps[abs(source - row)] * weighted(source);
    return sum;
  });
}

__device__ __forceinline__ void convolve(const FilterWork& work, Complex<float>* points) {
  __syncthreads();
  forward_passes(points, work.length, work.twiddles);
  for_each_point(work.length / 2, [&](int i) { multiply_pair(points, i, work.length, work.spectrum); });
  inverse_passes(points, work.length, work.twiddles);
}

// The filter is real, so two rows pass through it as the real and imaginary parts of one.
template <bool InSharedMemory>
__global__ void __launch_bounds__(most_threads, 2) filter_row_pairs(FilterWork work, Range pairs) {
  extern __shared__ Complex<float> shared_points[];
  Complex<float>* points = InSharedMemory ? shared_points : work.long_rows + int64_t{blockIdx.x} * work.length;
  const int thread = static_cast<int>(threadIdx.x), threads = static_cast<int>(blockDim.x);
  const int pairs_per_view = (work.layout.rows + 1) / 2;
  for (int64_t pair = pairs.begin + blockIdx.x; pair < pairs.end; pair += gridDim.x) {
    const int64_t view = pair / pairs_per_view;
    const int row = 2 * static_cast<int>(pair % pairs_per_view);
    const bool has_second = row + 1 < work.layout.rows;
    const CosineWeight cosine = work.views[view].cosine;
    const float* staged = work.staged + view * (work.measured_rows + 1) * work.row.measured_columns;
    // A warp's first lane only fetches the sample that its second lane subtracts.
    const int lane = thread % 32;
#pragma unroll 1
    for (int first = thread / 32 * 31; first < work.length; first += threads / 32 * 31) {
      const int index = first + lane - 1;
      Complex<float> point{0, 0};
      if (index >= 0 && index < work.row.input_columns()) {
        point.re = input_sample(work, cosine, staged, work.first_filtered_row + row, index);
        if (has_second) point.im = input_sample(work, cosine, staged, work.first_filtered_row + row + 1, index);
      }
      const Complex<float> before{__shfl_up_sync(~0U, point.re, 1), __shfl_up_sync(~0U, point.im, 1)};
      if (lane > 0 && index < work.length) points[index] = point - before;
    }
    convolve(work, points);
    float* target = work.filtered + view * work.layout.view_stride() + int64_t{row} * work.layout.pitch;
#pragma unroll 1
    for (int column = thread; column < work.layout.pitch; column += threads) {
      const Complex<float> point = column < work.layout.columns ? points[column] : Complex<float>{0, 0};
      target[column] = point.re;
      if (has_second) target[work.layout.pitch + column] = point.im;
    }
    __syncthreads();
  }
}

int64_t transform_bytes(const ViewFilter& filter) { return int64_t{sizeof(Complex<float>)} * filter.length(); }

int64_t long_row_blocks(const Device& device, const ViewFilter& filter) {
  return transform_bytes(filter) > device.shared_bytes_per_block() ? device.info().multiprocessors : 0;
}

}  // namespace

int64_t ViewFilterKernel::device_bytes(const Device& device, const ViewFilter& filter) {
  return (3 + long_row_blocks(device, filter)) * transform_bytes(filter) +
         4 * (std::ssize(filter.taper) + std::ssize(filter.vertical_taps));
}

ViewFilterKernel::ViewFilterKernel(Device& device, const ViewFilter& filter)
    : device_(device),
      filter_(filter),
      taper_(device, filter.taper, filter_stage),
      vertical_taps_(device, filter.vertical_taps, filter_stage),
      spectrum_(device, filter.spectrum, filter_stage),
      twiddles_(device, filter.twiddles, filter_stage),
      long_rows_(device, long_row_blocks(device, filter) * filter.length(), filter_stage) {
  device.check(cudaFuncSetAttribute(filter_row_pairs<true>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    device.shared_bytes_per_block()),
               filter_stage);
}

void ViewFilterKernel::launch(const Slab& slab, const ViewTerms* views, int count, const float* staged,
                              float* filtered) {
  const FilterWork work{.row = filter_.row,
                        .taper = taper_.data(),
                        .vertical_taps = vertical_taps_.data(),
                        .vertical_reach = filter_.vertical_reach(),
                        .spectrum = spectrum_.data(),
                        .twiddles = twiddles_.data(),
                        .length = filter_.length(),
                        .long_rows = long_rows_.data(),
                        .views = views,
                        .staged = staged,
                        .first_measured_row = static_cast<int>(slab.measured_rows.begin),
                        .measured_rows = static_cast<int>(slab.measured_rows.size()),
                        .first_filtered_row = static_cast<int>(slab.filtered_rows.begin),
                        .layout = {filter_.filtered_columns, static_cast<int>(slab.filtered_rows.size())},
                        .filtered = filtered};
  const int threads = std::clamp(work.length / 8, 32, most_threads);
  const int64_t updates_per_pair = int64_t{work.length} * (8 + 2 * work.vertical_reach);
  for (const Range pairs :
       split({0, count * divide_up(work.layout.rows, 2)}, device_.blocks_per_launch(updates_per_pair))) {
    if (long_rows_.size() == 0) {
      filter_row_pairs<true><<<pairs.size(), threads, transform_bytes(filter_), device_.stream()>>>(work, pairs);
    } else {
      filter_row_pairs<false><<<long_row_blocks(device_, filter_), threads, 0, device_.stream()>>>(work, pairs);
    }
    device_.launched(filter_stage);
  }
}

}  // namespace twinvox::cuda

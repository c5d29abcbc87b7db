#pragma once

#include "cuda/fft.h"

namespace twinvox::cuda {

/// Shares the indices below `count` among a block's threads, and waits for all of them.
template <typename Visit>
__device__ __forceinline__ void for_each_point(int count, const Visit& visit) {
#pragma unroll 1
  for (int index = static_cast<int>(threadIdx.x); index < count; index += static_cast<int>(blockDim.x)) visit(index);
  __syncthreads();
}

/// A block's radix-4 passes. The points must be complete, and are so again afterwards.
template <typename Points>
__device__ __forceinline__ void forward_passes(Points points, int length, const Twiddles<float>* twiddles) {
  for (int quarter = length / 4; quarter >= 1; quarter /= 4)
    for_each_point(length / 4, [&](int index) { forward_butterfly(points, index, quarter, twiddles); });
}

template <typename Points>
__device__ __forceinline__ void inverse_passes(Points points, int length, const Twiddles<float>* twiddles) {
  for (int quarter = has_pair_pass(length) ? 2 : 1; quarter <= length / 4; quarter *= 4)
    for_each_point(length / 4, [&](int index) { inverse_butterfly(points, index, quarter, twiddles); });
}

/// Shuffles each run of 16 points, so that the last passes and bit-reversed indices meet few conflicts between banks.
struct ShuffledPoints {
  Complex<float>* points;

  __host__ __device__ Complex<float>& operator[](int index) const {
    return points[index ^ ((5 * (index >> 4 & 3) ^ index >> 6 ^ index >> 10) & 15)];
  }
};

/// The line that a block transforms. Fill and read its points with for_each_point().
struct BlockFft {
  ShuffledPoints points;
  int length;
  const Twiddles<float>* twiddles;

  /// A point of the spectrum, which is periodic.
  __device__ Complex<float>& at_frequency(int frequency) const { return points[bit_reversed(frequency, length)]; }

  __device__ __forceinline__ void forward() const {
    forward_passes(points, length, twiddles);
    pair_pass();
  }
  /// Undoes forward(), but for a factor of `length`.
  __device__ __forceinline__ void inverse() const {
    pair_pass();
    inverse_passes(points, length, twiddles);
  }

 private:
  __device__ __forceinline__ void pair_pass() const {
    if (has_pair_pass(length)) for_each_point(length / 2, [&](int index) { pair_butterfly(points, index); });
  }
};

inline constexpr int most_fft_threads = 512;

template <bool InSharedMemory, typename Work>
__global__ void __launch_bounds__(most_fft_threads, 2) transform_lines(Work work, BlockFft block, Range lines) {
  extern __shared__ Complex<float> shared_line[];
  block.points.points = InSharedMemory ? shared_line : block.points.points + int64_t{blockIdx.x} * block.length;
  for (int64_t line = lines.begin + blockIdx.x; line < lines.end; line += gridDim.x) work(line, block);
}

template <typename Work>
void LineFft::for_each_line(int64_t count, const Work& work) const {
  const int shared_bytes = long_lines_.size() == 0 ? static_cast<int>(line_bytes(length_)) : 0;
  device_.check(
      cudaFuncSetAttribute(transform_lines<true, Work>, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
      stage_);
  const BlockFft block{{long_lines_.data()}, length_, twiddles_.data()};
  const int threads = std::clamp(length_ / 8, 32, most_fft_threads);
  for (const Range lines : split({0, count}, device_.blocks_per_launch(8 * int64_t{length_}))) {
    if (shared_bytes > 0) {
      transform_lines<true><<<lines.size(), threads, shared_bytes, device_.stream()>>>(work, block, lines);
    } else {
      transform_lines<false><<<long_lines(device_, length_), threads, 0, device_.stream()>>>(work, block, lines);
    }
    device_.launched(stage_);
  }
}

}  // namespace twinvox::cuda

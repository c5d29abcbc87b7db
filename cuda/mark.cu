#include "cuda/mark.h"

namespace twinvox::cuda {
namespace {

__global__ void mark(volatile std::uint64_t* target, std::uint64_t serial) { *target = serial; }

}  // namespace

void launch_mark(cudaStream_t stream, volatile std::uint64_t* target, std::uint64_t serial) {
  mark<<<1, 1, 0, stream>>>(target, serial);
}

}  // namespace twinvox::cuda

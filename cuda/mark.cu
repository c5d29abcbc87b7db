#include "cuda/device.h"

namespace twinvox::cuda {
namespace {

__global__ void mark(volatile std::uint64_t* target, std::uint64_t serial) { *target = serial; }

}  // namespace

void Device::launch_mark(std::uint64_t serial) { mark<<<1, 1, 0, stream_>>>(&mapped_->completed, serial); }

int Device::compiled_architecture() const {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, mark), "loading kernels");
  return attributes.ptxVersion;
}

}  // namespace twinvox::cuda

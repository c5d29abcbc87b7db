#include "cuda/backend.h"

#include "core/text.h"

namespace twinvox::cuda {

CudaBackend::CudaBackend(const DeviceInfo& info) : device_(info) {
  // CUDA does not say how much of the used memory is ours. Most of a context is stack for every resident thread.
  constexpr std::int64_t fixed_bytes = 128 * mebibyte, multiprocessor_bytes = 7 * mebibyte / 2;
  const std::int64_t typical = fixed_bytes + multiprocessor_bytes * info.multiprocessors;
  context_bytes_ = std::min(typical, info.total_bytes - CudaBackend::free_device_bytes());
}

CtOperations& CudaBackend::ct() {
  device_.bind();  // A partner works on a thread of its own.
  return *ct_;
}

Loops& CudaBackend::loops(const char* stage) {
  device_.bind();
  loops_.set_stage(stage);
  return loops_;
}

std::int64_t CudaBackend::free_device_bytes() {
  device_.bind();
  size_t free = 0, total = 0;
  device_.check(cudaMemGetInfo(&free, &total), "measuring free memory");
  return static_cast<std::int64_t>(free);
}

}  // namespace twinvox::cuda

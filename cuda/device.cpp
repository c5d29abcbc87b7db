#include "cuda/device.h"

#include <algorithm>

#include "cuda/diagnosis.h"

namespace twinvox::cuda {

Device::Device(const DeviceInfo& info) : info_(info) {
  const char* stage = "creating a context";
  check(cudaSetDevice(info.index), stage);
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), stage);
  check(cudaDeviceGetAttribute(&shared_bytes_per_block_, cudaDevAttrMaxSharedMemoryPerBlockOptin, info.index), stage);
  check(cudaDeviceGetAttribute(&shared_bytes_per_multiprocessor_, cudaDevAttrMaxSharedMemoryPerMultiprocessor,
                               info.index),
        stage);
  void* mapped = nullptr;
  check(cudaHostAlloc(&mapped, sizeof(Mapped), cudaHostAllocMapped), stage);
  mapped_ = static_cast<Mapped*>(mapped);
  mapped_->completed = 0;
  // All kernels are built for the same architectures, so the first shows whether this card can run them.
  launched("loading kernels");
  synchronize("loading kernels");
  // Code for a card before Volta keeps to that card's shared memory, so that a newer card can test it.
  if (compiled_architecture() < 70) {
    shared_bytes_per_block_ = 48 << 10;
    shared_bytes_per_multiprocessor_ = std::min(shared_bytes_per_multiprocessor_, 96 << 10);
  }
}

Device::~Device() {
  cudaStreamSynchronize(stream_);
  cudaStreamDestroy(stream_);
  cudaFreeHost(mapped_);
}

void Device::bind() const { check(cudaSetDevice(info_.index), "selecting the device"); }

void Device::check(cudaError_t status, const char* stage) const {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a passing error, such as a failed allocation, would be blamed on the next launch.
  const bool launch_pending = mapped_ != nullptr && mapped_->completed < launches_;
  throw BackendError(diagnose(status, launch_pending && is_raised_by_kernel(status) ? this->stage() : stage));
}

void Device::launched(const char* stage) {
  const cudaError_t status = cudaGetLastError();
  stages_[launches_ % stages_.size()] = stage;
  const std::uint64_t serial = ++launches_;
  check(status, stage);
  launch_mark(serial);
  check(cudaGetLastError(), stage);
}

void Device::synchronize(const char* stage) const { check(cudaStreamSynchronize(stream_), stage); }

const char* Device::stage() const {
  const std::uint64_t completed = mapped_->completed;
  return stages_[std::min(completed, launches_ - 1) % stages_.size()];
}

std::int64_t Device::blocks_per_launch(std::int64_t work_per_block) const {
  // The slowest multiprocessors do about 10⁸ updates a second on the slowest path: a third of a second under a
  // watchdog, and without one still well inside the time after which a silent worker counts as hung.
  const std::int64_t work_per_multiprocessor = std::int64_t{1} << (info_.watchdog ? 25 : 29);
  return info_.multiprocessors * std::clamp<std::int64_t>(work_per_multiprocessor / work_per_block, 1, 1 << 20);
}

void Device::copy_runs(Runs<const float> from, Runs<float> to, std::int64_t runs, std::int64_t run_floats,
                       cudaStream_t stream, const char* stage) const {
  constexpr std::int64_t widest_pitch_bytes = INT32_MAX;  // CUDA's limit for a copy in two dimensions.
  if (4 * std::max(from.pitch, to.pitch) <= widest_pitch_bytes) {
    return check(cudaMemcpy2DAsync(to.first, 4 * to.pitch, from.first, 4 * from.pitch, 4 * run_floats, runs,
                                   cudaMemcpyDefault, stream),
                 stage);
  }
  for (std::int64_t run = 0; run < runs; ++run) {
    check(cudaMemcpyAsync(to.first + run * to.pitch, from.first + run * from.pitch, 4 * run_floats, cudaMemcpyDefault,
                          stream),
          stage);
  }
}

void* Device::allocate(std::int64_t bytes, const char* stage) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), stage);
  peak_bytes_ = std::max(peak_bytes_.load(), held_bytes_ += bytes);
  return memory;
}

void Device::release(void* memory, std::int64_t bytes) noexcept {
  cudaFree(memory);
  held_bytes_ -= bytes;
}

}  // namespace twinvox::cuda

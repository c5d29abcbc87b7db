#include "backend/caller_memory.h"

#include "cuda/backend.h"
#include "cuda/resources.h"

namespace twinvox::cuda {
namespace {

class CudaCallerMemory final : public CallerMemory {
 public:
  explicit CudaCallerMemory(Device& device) : device_(device), queued_(device, cudaEventDisableTiming) {}

  bool holds(const void* address) override {
    device_.bind();
    cudaPointerAttributes memory{};
    device_.check(cudaPointerGetAttributes(&memory, address), stage);
    return memory.type == cudaMemoryTypeManaged ||
           (memory.type == cudaMemoryTypeDevice && memory.device == device_.info().index);
  }

  void copy(const void* from, void* to, std::int64_t bytes) override {
    device_.bind();
    device_.check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), stage);
    device_.check(cudaStreamSynchronize(cudaStreamPerThread), stage);
  }

  void work_after(void* stream) override { order(static_cast<cudaStream_t>(stream), device_.stream()); }
  void work_before(void* stream) override { order(device_.stream(), static_cast<cudaStream_t>(stream)); }
  void wait() override { device_.synchronize(stage); }

 private:
  static constexpr const char* stage = "using the caller's arrays";

  void order(cudaStream_t first, cudaStream_t second) {
    device_.bind();
    queued_.record(first, stage);
    queued_.hold(second, stage);
  }

  Device& device_;
  Event queued_;
};

}  // namespace

std::unique_ptr<CallerMemory> make_caller_memory(Device& device) { return std::make_unique<CudaCallerMemory>(device); }

}  // namespace twinvox::cuda

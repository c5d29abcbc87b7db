// The real plug-in, with kernels that really fault slipped in between its own.

#include <dlfcn.h>

#include <filesystem>

#include "cuda/backend.h"
#include "tests/plugins/faulty_backend.h"

namespace twinvox::test {
namespace {

__global__ void write_to(int* address) { *address = 1; }

__global__ void trap() { __trap(); }

__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

void launch(cuda::Device& device, const std::string& what) {
  device.bind();
  if (what == "illegal_address") write_to<<<1, 1, 0, device.stream()>>>(nullptr);
  if (what == "trap") trap<<<1, 1, 0, device.stream()>>>();
  if (what == "spin") spin<<<1, 1, 0, device.stream()>>>(6'000'000'000);
  device.launched("provoked");
}

class ProvokedPlugin final : public Plugin {
 public:
  explicit ProvokedPlugin(Plugin& real) : real_(real) {}

  PluginInfo info() const override { return real_.info(); }
  std::string driver_version() override { return real_.driver_version(); }
  std::vector<DeviceInfo> devices() override { return real_.devices(); }
  std::unique_ptr<Backend> open(int index) override {
    std::unique_ptr<Backend> backend = real_.open(index);
    cuda::Device* device = &static_cast<cuda::CudaBackend&>(*backend).device();
    return make_faulty(std::move(backend), index, [device](const std::string& what) { launch(*device, what); });
  }

 private:
  Plugin& real_;
};

}  // namespace
}  // namespace twinvox::test

twinvox::Plugin* twinvox_plugin(const char* version) {
  // The program may be Python, so the real plug-in is found from this one.
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&twinvox::test::launch), &own);
  const auto folder = std::filesystem::path(own.dli_fname).parent_path();
  void* real = dlopen((folder / "../twinvox" / TWINVOX_REAL_PLUGIN).c_str(), RTLD_NOW);
  if (real == nullptr) return nullptr;
  static twinvox::test::ProvokedPlugin plugin(
      *reinterpret_cast<decltype(&twinvox_plugin)>(dlsym(real, "twinvox_plugin"))(version));
  return &plugin;
}

/// Takes all of the card's free memory but `left` bytes for the calling process; a negative number gives it back.
extern "C" __attribute__((visibility("default"))) bool twinvox_test_hold_memory(std::int64_t left) {
  static void* held = nullptr;
  cudaFree(held);
  held = nullptr;
  size_t free = 0, total = 0;
  return left < 0 || (cudaMemGetInfo(&free, &total) == cudaSuccess && cudaMalloc(&held, free - left) == cudaSuccess);
}

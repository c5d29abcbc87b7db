#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "cuda/backend.h"
#include "cuda/diagnosis.h"

namespace twinvox::cuda {
namespace {

void check_start(cudaError_t status) {
  if (status != cudaSuccess) throw BackendError(diagnose(status, "starting the driver"));
}

std::string uuid_text(const cudaUUID_t& uuid) {
  const std::span bytes(reinterpret_cast<const unsigned char*>(uuid.bytes), sizeof(uuid.bytes));
  const auto hex = [&](size_t first, size_t count) {
    return fmt::format("{:02x}", fmt::join(bytes.subspan(first, count), ""));
  };
  return fmt::format("GPU-{}-{}-{}-{}-{}", hex(0, 4), hex(4, 2), hex(6, 2), hex(8, 2), hex(10, 6));
}

DeviceInfo describe_device(int index) {
  cudaDeviceProp properties{};
  check_start(cudaGetDeviceProperties(&properties, index));
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    check_start(cudaDeviceGetAttribute(&value, which, index));
    return value;
  };
  const int mode = attribute(cudaDevAttrComputeMode);
  return {.index = index,
          .name = properties.name,
          .uuid = uuid_text(properties.uuid),
          .capability_major = properties.major,
          .capability_minor = properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .clock_khz = attribute(cudaDevAttrClockRate),
          .total_bytes = static_cast<std::int64_t>(properties.totalGlobalMem),
          .compute_mode = mode == cudaComputeModeDefault      ? "default"
                          : mode == cudaComputeModeProhibited ? "prohibited"
                                                              : "exclusive",
          .watchdog = attribute(cudaDevAttrKernelExecTimeout) != 0};
}

class CudaPlugin final : public Plugin {
 public:
  PluginInfo info() const override { return {version_text(CUDART_VERSION), built_architectures()}; }

  std::string driver_version() override {
    int version = 0;
    cudaDriverGetVersion(&version);
    return version > 0 ? version_text(version) : "";
  }

  std::vector<DeviceInfo> devices() override {
    int count = 0;
    check_start(cudaGetDeviceCount(&count));
    if (count == 0) check_start(cudaErrorNoDevice);
    std::vector<DeviceInfo> found(count);
    for (int index = 0; index < count; ++index) found[index] = describe_device(index);
    return found;
  }

  std::unique_ptr<Backend> open(int index) override { return std::make_unique<CudaBackend>(describe_device(index)); }
};

}  // namespace
}  // namespace twinvox::cuda

twinvox::Plugin* twinvox_plugin(const char* version) {
  static twinvox::cuda::CudaPlugin plugin;
  return version == twinvox::plugin_version() ? &plugin : nullptr;
}

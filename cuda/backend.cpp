#include "cuda/backend.h"

#include <fmt/format.h>

#include <span>

#include "core/text.h"
#include "cuda/ct/ct_operations.h"
#include "cuda/diagnosis.h"
#include "cuda/dwi/series_engine.h"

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

}  // namespace

CudaBackend::CudaBackend(const DeviceInfo& info)
    : device_(info), ct_(make_ct_operations(device_)), dwi_(make_dwi_operations(device_)) {
  // CUDA does not say how much of the used memory is ours. Most of a context is stack for every resident thread.
  constexpr std::int64_t fixed_bytes = 128 * mebibyte, multiprocessor_bytes = 7 * mebibyte / 2;
  const std::int64_t typical = fixed_bytes + multiprocessor_bytes * info.multiprocessors;
  context_bytes_ = std::min(typical, info.total_bytes - CudaBackend::free_device_bytes());
}

Loops& CudaBackend::loops(const char* stage) {
  device_.bind();
  loops_.set_stage(stage);
  return loops_;
}

std::int64_t CudaBackend::free_device_bytes() {
  size_t free = 0, total = 0;
  device_.check(cudaMemGetInfo(&free, &total), "measuring free memory");
  return static_cast<std::int64_t>(free);
}

PluginInfo CudaPlugin::info() const { return {version_text(CUDART_VERSION), built_architectures()}; }

std::string CudaPlugin::driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version > 0 ? version_text(version) : "";
}

std::vector<DeviceInfo> CudaPlugin::devices() {
  int count = 0;
  check_start(cudaGetDeviceCount(&count));
  if (count == 0) check_start(cudaErrorNoDevice);
  std::vector<DeviceInfo> found(count);
  for (int index = 0; index < count; ++index) found[index] = describe_device(index);
  return found;
}

std::unique_ptr<Backend> CudaPlugin::open(int index) { return std::make_unique<CudaBackend>(describe_device(index)); }

}  // namespace twinvox::cuda

#include "cuda/diagnosis.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>

#include <cstdlib>

#include "core/text.h"

namespace twinvox::cuda {
namespace {

/// The file that the loader takes for the driver, or why it takes none.
std::string driver_file() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const link_map* map = nullptr;
  if (driver == nullptr || dlinfo(driver, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return dlerror();
  return map->l_name;
}

// The runtime gives the same code for an old driver and for none.
Fault diagnose_driver_version(const std::string& stage) {
  int version = 0;
  cudaDriverGetVersion(&version);
  if (version > 0) {
    return {FaultKind::old_driver, stage,
            fmt::format("the NVIDIA driver supports CUDA {}, and the plug-in needs CUDA {}", version_text(version),
                        version_text(CUDART_VERSION)),
            "Update the driver, or add a plug-in built with an older toolkit (scripts/add_plugin.sh)"};
  }
  const std::string file = driver_file();
  if (file.starts_with("libcuda.so.1: ")) {
    return {FaultKind::no_driver, stage, "no NVIDIA driver is installed",
            "To use a GPU, install the driver; in a container, also pass --gpus all or --nv"};
  }
  return {FaultKind::bad_driver, stage, fmt::format("the NVIDIA driver library is unusable ({})", file),
          "Reinstall the driver, or take that file off LD_LIBRARY_PATH"};
}

Fault diagnose_no_device(const std::string& stage) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) {
    return {FaultKind::no_device, stage, "the driver sees no GPU",
            "Check nvidia-smi; a card in MIG mode needs an instance, and a cluster job must ask for a GPU"};
  }
  return {FaultKind::no_device, stage, fmt::format("CUDA_VISIBLE_DEVICES='{}' shows no GPU", excerpt(visible)),
          "Unset it, or start it with a valid index or UUID"};
}

}  // namespace

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::vector<std::string> built_architectures() {
  std::vector<std::string> built;
  for (const std::string_view entry : words(TWINVOX_CUDA_ARCHITECTURES)) {
    const std::string_view number = entry.substr(0, entry.find('-'));
    if (!entry.ends_with("-virtual")) built.push_back(fmt::format("sm_{}", number));
    if (!entry.ends_with("-real")) built.push_back(fmt::format("compute_{}", number));
  }
  return built;
}

bool is_raised_by_kernel(cudaError_t status) {
  return status == cudaErrorIllegalAddress || status == cudaErrorLaunchTimeout || status == cudaErrorAssert ||
         (status >= cudaErrorHardwareStackError && status <= cudaErrorLaunchFailure);
}

Fault diagnose(cudaError_t status, const std::string& stage) {
  const auto fault = [&](FaultKind kind, const std::string& cause, const char* remedy) {
    return Fault{kind, stage, fmt::format("{}: {} [{}]", cause, cudaGetErrorString(status), cudaGetErrorName(status)),
                 remedy};
  };
  constexpr int contained_hardware_fault = 226;  // Toolkits before 12.8 have no name for it.
  switch (static_cast<int>(status)) {
    case cudaErrorInsufficientDriver:
      return diagnose_driver_version(stage);
    case cudaErrorNoDevice:
      return diagnose_no_device(stage);
    case cudaErrorStubLibrary:
      return {FaultKind::stub_driver, stage, fmt::format("{} is the toolkit's stub, not a driver", driver_file()),
              "Take its folder off LD_LIBRARY_PATH"};
    case cudaErrorInitializationError:
    case cudaErrorSystemNotReady:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
    case cudaErrorUnknown:
      return fault(FaultKind::bad_driver, "the NVIDIA driver failed",
                   "Check nvidia-smi; after a driver update, restart the machine");
    case cudaErrorDeviceNotLicensed:
      return fault(FaultKind::bad_driver, "the virtual GPU has no licence", "Ask the site to check its licence server");
    case cudaErrorOperatingSystem:
    case cudaErrorNotPermitted:
      return fault(FaultKind::bad_driver, "the system refused the driver",
                   "Check the access to /dev/nvidia*, and the limits of the container or the job");
    case cudaErrorMpsConnectionFailed:
    case cudaErrorMpsRpcFailure:
    case cudaErrorMpsClientTerminated:
      return fault(FaultKind::bad_driver, "the MPS server failed", "Check nvidia-cuda-mps-control and its log");
    case cudaErrorMpsServerNotReady:
    case cudaErrorMpsMaxClientsReached:
    case cudaErrorMpsMaxConnectionsReached:
      return fault(FaultKind::device_busy, "the MPS server takes no further process", "Wait for its other clients");
    case cudaErrorCallRequiresNewerDriver:
      return fault(FaultKind::old_driver, "the NVIDIA driver is too old", "Update the driver");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorInvalidKernelImage:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorInvalidPtx:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return fault(FaultKind::wrong_architecture,
                   fmt::format("this card cannot run a plug-in built for {}", fmt::join(built_architectures(), ", ")),
                   "Rebuild for this card's architecture; cards before Turing need CUDA 12 (scripts/add_plugin.sh)");
    case cudaErrorDevicesUnavailable:
      return fault(FaultKind::device_busy, "the GPU takes no further process",
                   "Wait for the program that holds it, or check its compute mode with nvidia-smi");
    case cudaErrorMemoryAllocation:
      return fault(FaultKind::out_of_memory, "the GPU has too little free memory",
                   "Stop other programs on the card, or lower --gpu-memory");
    case cudaErrorLaunchTimeout:
      return fault(FaultKind::watchdog, "the display watchdog stopped a kernel", "Use a card that drives no display");
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case contained_hardware_fault:
      return fault(FaultKind::hardware_fault, "the GPU had a hardware fault",
                   "Have the card checked (nvidia-smi -q -d ECC)");
    default:
      return fault(is_raised_by_kernel(status) ? FaultKind::kernel_fault : FaultKind::other,
                   is_raised_by_kernel(status) ? "a GPU kernel faulted" : "a CUDA call failed",
                   "Run 'twinvox devices --self-test', and report this as a bug if the card passes");
  }
}

}  // namespace twinvox::cuda

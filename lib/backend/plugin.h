#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/steps.h"

namespace twinvox {

/// What the driver says of a card before a context exists.
struct DeviceInfo {
  int index = 0;
  std::string name;
  std::string uuid;
  int capability_major = 0;
  int capability_minor = 0;
  int multiprocessors = 0;
  int clock_khz = 0;
  std::int64_t total_bytes = 0;
  std::string compute_mode;
  bool watchdog = false;
};

/// What a plug-in was built with.
struct PluginInfo {
  std::string runtime_version;
  std::vector<std::string> architectures;  ///< "sm_90" is machine code, "compute_90" is PTX.
};

/// A GPU backend in a shared library. Failures are BackendErrors; a bad driver may also crash or hang.
class Plugin {
 public:
  virtual ~Plugin() = default;

  virtual PluginInfo info() const = 0;
  /// The newest CUDA version that the driver supports; empty without a driver.
  virtual std::string driver_version() = 0;
  /// Never empty: having no device is an error.
  virtual std::vector<DeviceInfo> devices() = 0;
  virtual std::unique_ptr<Backend> open(int index) = 0;
};

/// Raise it with any change to a type that lib/backend declares or passes. A new step counts by itself.
inline constexpr int interface_number = 6;

/// The interfaces here are private to one version of twinvox, so program and plug-in must match.
inline std::string plugin_version() {
  return TWINVOX_VERSION "/" + std::to_string(interface_number) + "/" + std::to_string(std::variant_size_v<AnyStep>);
}

}  // namespace twinvox

/// A plug-in's one export. Returns null if it was built for another version.
extern "C" __attribute__((visibility("default"))) twinvox::Plugin* twinvox_plugin(const char* version);

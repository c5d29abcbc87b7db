#include "cuda/backend.h"

twinvox::Plugin* twinvox_plugin(const char* version) {
  static twinvox::cuda::CudaPlugin plugin;
  return version == twinvox::plugin_version() ? &plugin : nullptr;
}

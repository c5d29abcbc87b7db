#include "io/file/module.h"

#include <dlfcn.h>

#include "core/error.h"
#include "operation/plugins.h"

namespace twinvox {

void* module_entry(const std::string& name) {
  void* module = dlopen((module_folder() / ("libtwinvox-" + name + ".so")).c_str(), RTLD_NOW);
  void* entry = module == nullptr ? nullptr : dlsym(module, ("twinvox_" + name).c_str());
  if (entry == nullptr)
    throw std::runtime_error(
        fmt::format("cannot load the module for {} files: {}. Reinstall twinvox", name, dlerror()));
  return entry;
}

}  // namespace twinvox

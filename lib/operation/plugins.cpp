#include "operation/plugins.h"

#include <dlfcn.h>

#include <algorithm>

#include "core/text.h"

namespace twinvox {
namespace {

using Path = std::filesystem::path;

std::string search_path() {
  const char* listed = std::getenv("TWINVOX_PLUGIN_PATH");
  return listed == nullptr ? module_folder().string() : listed;
}

}  // namespace

Path& module_folder() {
  std::error_code no_proc;
  static Path folder =
      std::filesystem::read_symlink("/proc/self/exe", no_proc).parent_path().parent_path() / "lib/twinvox";
  return folder;
}

std::vector<Path> find_plugins() {
  std::vector<Path> plugins;
  const std::string places = search_path();
  for (const Path place : words(places, ":")) {
    std::error_code unreadable;
    if (std::filesystem::is_regular_file(place, unreadable)) plugins.push_back(std::filesystem::absolute(place));
    const auto first = std::ssize(plugins);
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(place, unreadable)) {
      const Path& path = entry.path();
      if (path.filename().string().starts_with("libtwinvox-cuda") && path.extension() == ".so") plugins.push_back(path);
    }
    std::sort(plugins.begin() + first, plugins.end(), std::greater());
  }
  return plugins;
}

Fault no_plugin_fault() {
  return {FaultKind::no_plugin, "finding a plug-in", fmt::format("there is no CUDA plug-in in {}", search_path()),
          "To use a GPU, build twinvox with nvcc on the PATH"};
}

Plugin& load_plugin(const Path& path) {
  const auto unusable = [](const std::string& cause, const char* remedy) {
    return BackendError({FaultKind::bad_plugin, "loading the plug-in", cause, remedy});
  };
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto entry =
      reinterpret_cast<decltype(&twinvox_plugin)>(library == nullptr ? nullptr : dlsym(library, "twinvox_plugin"));
  if (entry == nullptr) {
    throw unusable(fmt::format("{} does not load: {}", path.filename().string(), dlerror()),
                   "Install the missing library, or rebuild the plug-in");
  }
  Plugin* plugin = entry(plugin_version().c_str());
  if (plugin == nullptr)
    throw unusable(path.string() + " belongs to another version of twinvox", "Rebuild or remove it");
  return *plugin;
}

std::vector<int> ranked(std::vector<DeviceInfo> devices) {
  std::ranges::stable_sort(devices, std::greater(), [](const DeviceInfo& device) {
    return std::pair(std::int64_t{device.multiprocessors} * device.clock_khz, device.total_bytes);
  });
  std::vector<int> indices(devices.size());
  std::ranges::transform(devices, indices.begin(), &DeviceInfo::index);
  return indices;
}

std::string label_of(const DeviceInfo& device) { return fmt::format("cuda:{} {}", device.index, device.name); }

std::string joined_labels(const std::vector<std::string>& labels) {
  return fmt::format("{}", fmt::join(labels, " + "));
}

}  // namespace twinvox

#pragma once

#include <filesystem>
#include <vector>

#include "backend/plugin.h"
#include "core/error.h"

namespace twinvox {

/// Where the plug-ins and the other modules lie: lib/twinvox, beside the program's own folder. The library sets
/// another.
std::filesystem::path& module_folder();

/// The CUDA plug-ins, newest toolkit first: those in the files and folders that TWINVOX_PLUGIN_PATH lists, or else
/// those in the module folder.
std::vector<std::filesystem::path> find_plugins();

/// What to say when there is none.
Fault no_plugin_fault();

/// Loads a plug-in into this process, for good. A bad driver can then crash or hang it.
Plugin& load_plugin(const std::filesystem::path& path);

/// The indices of the cards, fastest first.
std::vector<int> ranked(std::vector<DeviceInfo> devices);

/// "cuda:0 NVIDIA H100"
std::string label_of(const DeviceInfo& device);
/// The label of cards that work on the same units.
std::string joined_labels(const std::vector<std::string>& labels);

}  // namespace twinvox

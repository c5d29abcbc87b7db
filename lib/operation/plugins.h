#pragma once

#include <filesystem>
#include <vector>

#include "backend/plugin.h"
#include "core/error.h"

namespace twinvox {

/// The program's plug-ins lie in lib/twinvox, beside its own folder.
std::filesystem::path module_folder();

/// The CUDA plug-ins, newest toolkit first: those in `own_folder`, or else those in the files and folders that
/// TWINVOX_PLUGIN_PATH lists.
std::vector<std::filesystem::path> find_plugins(const std::filesystem::path& own_folder = module_folder());

/// What to say when there is none.
Fault no_plugin_fault(const std::filesystem::path& own_folder = module_folder());

/// Loads a plug-in into this process, for good. A bad driver can then crash or hang it.
Plugin& load_plugin(const std::filesystem::path& path);

/// The indices of the cards, fastest first.
std::vector<int> ranked(std::vector<DeviceInfo> devices);

/// "cuda:0 NVIDIA H100"
std::string label_of(const DeviceInfo& device);
/// The label of cards that work on the same units.
std::string joined_labels(const std::vector<std::string>& labels);

}  // namespace twinvox

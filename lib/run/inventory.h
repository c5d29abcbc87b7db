#pragma once

#include <filesystem>

#include "run/supervisor/messages.h"

namespace twinvox {

struct ListedPlugin {
  std::filesystem::path path;
  PluginInfo info;
  std::optional<Fault> fault;  ///< Why it found no card.
};

struct ListedGpu {
  DeviceInfo info;
  std::filesystem::path plugin;  ///< The one that works, or else the last one tried.
  std::optional<std::int64_t> free_bytes;
  std::string known_answer = "not run";
  std::optional<Fault> fault;  ///< Why it is unusable.
  std::vector<ProbeResult> self_test;
};

/// What this machine can compute on.
struct DeviceInventory {
  std::string processor, vector_instructions;
  int threads = 0;
  std::int64_t available_bytes = 0;
  std::string driver_version;
  std::vector<ListedPlugin> plugins;
  std::vector<ListedGpu> gpus;
  std::optional<Fault> fault;  ///< Why no card is listed.
};

/// Tries every plug-in and card in worker processes, so that no driver can crash or hang the caller.
DeviceInventory take_inventory(bool with_self_test, double timeout);

std::string text_of(const DeviceInventory& inventory);
std::string json_of(const DeviceInventory& inventory);

}  // namespace twinvox

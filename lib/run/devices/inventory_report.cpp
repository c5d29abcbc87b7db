#include <fmt/format.h>

#include "core/text.h"
#include "io/file/json.h"
#include "operation/plugins.h"
#include "run/devices/inventory.h"

namespace twinvox {
namespace {

std::string capability_of(const DeviceInfo& info) {
  return fmt::format("{}.{}", info.capability_major, info.capability_minor);
}

std::string text_of(const ListedGpu& gpu) {
  const DeviceInfo& info = gpu.info;
  std::string text = fmt::format(
      "{}\n  UUID: {}\n  compute capability: {}\n  memory: {} free of {}\n  compute mode: {}\n  watchdog: {}\n  known "
      "answer: {}\n  usable: {}\n",
      label_of(info), info.uuid, capability_of(info),
      gpu.free_bytes ? format_bytes(*gpu.free_bytes) : "an unknown amount", format_bytes(info.total_bytes),
      info.compute_mode, info.watchdog ? "yes" : "no", gpu.known_answer,
      gpu.fault ? "no: " + describe(*gpu.fault) : "yes, with " + gpu.plugin.filename().string());
  for (const ProbeResult& result : gpu.self_test) {
    text += fmt::format("  {}  {:<40} {:.1e} from the CPU, limit {:.0e}\n", result.passed() ? "ok  " : "FAIL",
                        result.operation, result.difference, result.tolerance);
  }
  return text;
}

Json json_of(const std::optional<Fault>& fault) {
  if (!fault) return nullptr;
  return {{"kind", name_of(fault->kind)}, {"stage", fault->stage}, {"cause", fault->cause}, {"remedy", fault->remedy}};
}

Json json_of(const ListedGpu& gpu) {
  Json results = Json::array();
  for (const ProbeResult& result : gpu.self_test) {
    results.push_back({{"operation", result.operation},
                       {"relative_l2", result.difference},
                       {"tolerance", result.tolerance},
                       {"passed", result.passed()}});
  }
  return {{"index", gpu.info.index},
          {"name", gpu.info.name},
          {"uuid", gpu.info.uuid},
          {"compute_capability", capability_of(gpu.info)},
          {"total_bytes", gpu.info.total_bytes},
          {"free_bytes", gpu.free_bytes ? Json(*gpu.free_bytes) : Json()},
          {"compute_mode", gpu.info.compute_mode},
          {"watchdog", gpu.info.watchdog},
          {"known_answer", gpu.known_answer},
          {"usable", !gpu.fault},
          {"problem", json_of(gpu.fault)},
          {"plugin", gpu.plugin.string()},
          {"self_test", results}};
}

}  // namespace

std::string text_of(const DeviceInventory& inventory) {
  std::string text = fmt::format(
      "cpu {}\n  threads: {}\n  vector instructions: {}\n  memory: {} available\nCUDA driver: {}\n",
      inventory.processor, inventory.threads, inventory.vector_instructions, format_bytes(inventory.available_bytes),
      inventory.driver_version.empty() ? "none found" : inventory.driver_version);
  for (const ListedPlugin& plugin : inventory.plugins) {
    text += fmt::format("Plug-in {}\n", plugin.path.string());
    if (!plugin.info.runtime_version.empty()) {
      text += fmt::format("  CUDA runtime: {}\n  built for: {}\n", plugin.info.runtime_version,
                          fmt::join(plugin.info.architectures, " "));
    }
    if (plugin.fault && &plugin != &inventory.plugins.back())
      text += fmt::format("  unusable: {}\n", describe(*plugin.fault));
  }
  for (const ListedGpu& gpu : inventory.gpus) text += text_of(gpu);
  return inventory.fault ? text + fmt::format("No usable GPU: {}\n", describe(*inventory.fault)) : text;
}

std::string json_of(const DeviceInventory& inventory) {
  Json report{{"format_version", 1},
              {"version", TWINVOX_VERSION},
              {"cpu",
               {{"name", inventory.processor},
                {"threads", inventory.threads},
                {"vector_instructions", inventory.vector_instructions},
                {"available_bytes", inventory.available_bytes}}},
              {"driver_version", inventory.driver_version.empty() ? Json() : Json(inventory.driver_version)},
              {"plugins", Json::array()},
              {"gpus", Json::array()},
              {"problem", json_of(inventory.fault)}};
  for (const ListedPlugin& plugin : inventory.plugins) {
    report["plugins"].push_back({{"path", plugin.path.string()},
                                 {"runtime_version", plugin.info.runtime_version},
                                 {"architectures", plugin.info.architectures},
                                 {"problem", json_of(plugin.fault)}});
  }
  for (const ListedGpu& gpu : inventory.gpus) report["gpus"].push_back(json_of(gpu));
  return json_text(report);
}

}  // namespace twinvox

#include "run/inventory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "cpu/backend.h"
#include "io/file/json.h"
#include "operation/host.h"
#include "operation/plugins.h"
#include "run/supervisor/worker_process.h"

namespace twinvox {
namespace {

/// All that a worker said of one card.
struct Examination {
  message::Loaded loaded;
  std::vector<DeviceInfo> devices;
  std::optional<message::Ready> ready;
  std::vector<ProbeResult> results;
  std::optional<Fault> fault;
};

Examination examine(const message::Start& start, double timeout) {
  Examination found;
  try {
    WorkerProcess worker(start, {}, timeout);
    for (;;) {
      const std::optional<Message> received = worker.receive();
      if (!received) {
        WorkerProcess::await_any(std::array{&worker});
      } else if (const auto* loaded = std::get_if<message::Loaded>(&*received)) {
        found.loaded = *loaded;
      } else if (const auto* listed = std::get_if<message::Listed>(&*received)) {
        found.devices = listed->devices;
      } else if (const auto* ready = std::get_if<message::Ready>(&*received)) {
        found.ready = *ready;
      } else if (const auto* tested = std::get_if<message::Tested>(&*received)) {
        found.results = tested->results;
        worker.dismiss();
        return found;
      } else if (const auto* failed = std::get_if<message::Failed>(&*received)) {
        throw BackendError(failed->fault);
      } else if (const auto* aborted = std::get_if<message::Aborted>(&*received)) {
        throw BackendError({FaultKind::other, "self-test", aborted->text, "Report this as a bug"});
      }
    }
  } catch (const BackendError& error) {
    found.fault = error.fault();
  }
  return found;
}

void note_outcome(ListedGpu& gpu, const std::filesystem::path& plugin, const Examination& found) {
  gpu = {.info = gpu.info, .plugin = plugin, .fault = found.fault, .self_test = found.results};
  if (found.fault && found.fault->kind == FaultKind::wrong_answer) gpu.known_answer = "failed";
  if (!found.ready) return;
  gpu.known_answer = "passed";
  gpu.free_bytes = found.ready->free_bytes;
}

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

DeviceInventory take_inventory(bool with_self_test, double timeout) {
  DeviceInventory inventory{processor_name(), cpu::vector_instructions(), default_thread_count(), available_memory()};
  for (const std::filesystem::path& path : find_plugins()) inventory.plugins.push_back({path});
  if (inventory.plugins.empty()) inventory.fault = no_plugin_fault();

  for (ListedPlugin& plugin : inventory.plugins) {
    const auto examine_card = [&](int device) {
      const auto purpose = with_self_test ? message::Purpose::self_test : message::Purpose::examine;
      Examination found = examine({purpose, plugin.path.string(), device, inventory.threads}, timeout);
      // What has hung once gets little time to do so again.
      if (found.fault && found.fault->kind == FaultKind::hang) timeout /= 4;
      return found;
    };
    const Examination first = examine_card(0);
    plugin.info = first.loaded.plugin;
    if (!first.loaded.driver_version.empty()) inventory.driver_version = first.loaded.driver_version;
    if (first.devices.empty()) inventory.fault = plugin.fault = first.fault;
    for (const DeviceInfo& device : first.devices) {
      const bool is_new = device.index >= std::ssize(inventory.gpus);
      if (is_new) inventory.gpus.push_back({device});
      ListedGpu& gpu = inventory.gpus[device.index];
      if (is_new || gpu.fault) note_outcome(gpu, plugin.path, device.index == 0 ? first : examine_card(device.index));
    }
  }
  if (!inventory.gpus.empty()) inventory.fault.reset();
  return inventory;
}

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

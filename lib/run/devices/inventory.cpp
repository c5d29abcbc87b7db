#include "run/devices/inventory.h"

#include "cpu/backend.h"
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

}  // namespace

bool ListedGpu::failed_self_test() const { return !std::ranges::all_of(self_test, &ProbeResult::passed); }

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

}  // namespace twinvox

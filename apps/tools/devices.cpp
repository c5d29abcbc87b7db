#include <cstdio>

#include "apps/cli/command.h"
#include "run/devices/inventory.h"

namespace twinvox::cli {
namespace {

struct DevicesOptions {
  bool json = false, self_test = false;
};

ExitCode list_devices(const DevicesOptions& given, double gpu_timeout) {
  const DeviceInventory inventory = take_inventory(given.self_test, gpu_timeout);
  std::fputs((given.json ? json_of(inventory) : text_of(inventory)).c_str(), stdout);
  if (!given.self_test) return ExitCode::done;
  const auto answered_wrongly = [](const ListedGpu& gpu) {
    return gpu.known_answer == "failed" || gpu.failed_self_test() || (gpu.known_answer == "passed" && gpu.fault);
  };
  if (std::ranges::any_of(inventory.gpus, answered_wrongly)) return ExitCode::comparison_failed;
  const bool tested_any =
      std::ranges::any_of(inventory.gpus, [](const ListedGpu& gpu) { return !gpu.self_test.empty(); });
  return tested_any ? ExitCode::done : ExitCode::backend_unusable;
}

}  // namespace

Command devices_command(CommonOptions& common) {
  const auto given = std::make_shared<DevicesOptions>();
  const OptionGroup options{
      "Options",
      {{"--json", "Print JSON instead of text", turns_on(given->json)},
       {"--self-test", "Compare every GPU operation with the CPU; exit 1 if one differs, 3 with no usable GPU",
        turns_on(given->self_test)},
       gpu_timeout_option(common)}};
  return {.name = "devices",
          .summary = "List the CPU and the GPUs, and say which are usable and why not.",
          .example = "twinvox devices --self-test",
          .groups = {options},
          .run = [given, &common](const Arguments&) { return list_devices(*given, common.run.gpu_timeout); }};
}

}  // namespace twinvox::cli

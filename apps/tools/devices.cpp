#include <cstdio>

#include "apps/cli/run_options.h"
#include "run/devices/inventory.h"

namespace twinvox {
namespace {

ExitCode list_devices(const Arguments& arguments) {
  const DeviceInventory inventory = take_inventory(arguments.has("self-test"), gpu_timeout_from(arguments));
  std::fputs((arguments.has("json") ? json_of(inventory) : text_of(inventory)).c_str(), stdout);
  if (!arguments.has("self-test")) return ExitCode::done;
  const auto answered_wrongly = [](const ListedGpu& gpu) {
    return gpu.known_answer == "failed" || gpu.failed_self_test() || (gpu.known_answer == "passed" && gpu.fault);
  };
  if (std::ranges::any_of(inventory.gpus, answered_wrongly)) return ExitCode::comparison_failed;
  const bool tested_any =
      std::ranges::any_of(inventory.gpus, [](const ListedGpu& gpu) { return !gpu.self_test.empty(); });
  return tested_any ? ExitCode::done : ExitCode::backend_unusable;
}

}  // namespace

Command devices_command() {
  return {.name = "devices",
          .summary = "List the CPU and the GPUs, and say which are usable and why not.",
          .example = "twinvox devices --self-test",
          .groups = {{"Options",
                      {{"json", "", "Print JSON instead of text"},
                       {"self-test", "",
                        "Compare every GPU operation with the CPU; exit 1 if one differs, 3 with no usable GPU"},
                       gpu_timeout_option()}}},
          .run = list_devices};
}

}  // namespace twinvox

#include <cstdio>

#include "apps/cli/command.h"
#include "run/inventory.h"

namespace twinvox::cli {

Command devices_command(CommonOptions& common) {
  struct Given {
    bool json = false, self_test = false;
  };
  const auto given = std::make_shared<Given>();
  const OptionGroup options{
      "Options",
      {{"--json", "Print JSON instead of text", turns_on(given->json)},
       {"--self-test", "Compare every GPU operation with the CPU; exit 1 if one differs, 3 with no usable GPU",
        turns_on(given->self_test)},
       gpu_timeout_option(common)}};
  const auto list_devices = [given, &common](const Arguments&) {
    const DeviceInventory inventory = take_inventory(given->self_test, common.run.gpu_timeout);
    std::fputs((given->json ? json_of(inventory) : text_of(inventory)).c_str(), stdout);
    if (!given->self_test) return ExitCode::done;
    const auto answered_wrongly = [](const ListedGpu& gpu) {
      return gpu.known_answer == "failed" || !std::ranges::all_of(gpu.self_test, &ProbeResult::passed) ||
             (gpu.known_answer == "passed" && gpu.fault);
    };
    if (std::ranges::any_of(inventory.gpus, answered_wrongly)) return ExitCode::comparison_failed;
    const bool tested_any =
        std::ranges::any_of(inventory.gpus, [](const ListedGpu& gpu) { return !gpu.self_test.empty(); });
    return tested_any ? ExitCode::done : ExitCode::backend_unusable;
  };
  return {.name = "devices",
          .summary = "List the CPU and the GPUs, and say which are usable and why not.",
          .example = "twinvox devices --self-test",
          .groups = {options},
          .run = list_devices};
}

}  // namespace twinvox::cli

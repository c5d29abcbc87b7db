#include <cstdio>

#include "apps/run_options.h"
#include "run/survey.h"

namespace twinvox {
namespace {

ExitCode list_devices(const Arguments& arguments) {
  const Survey survey = survey_devices(arguments.has("self-test"), gpu_timeout_from(arguments));
  std::fputs((arguments.has("json") ? json_of(survey) : text_of(survey)).c_str(), stdout);
  if (!arguments.has("self-test")) return ExitCode::done;
  const auto answered_wrongly = [](const SurveyedGpu& gpu) {
    return gpu.known_answer == "failed" || gpu.failed_self_test() || (gpu.known_answer == "passed" && gpu.fault);
  };
  if (std::ranges::any_of(survey.gpus, answered_wrongly)) return ExitCode::comparison_failed;
  const bool tested_any =
      std::ranges::any_of(survey.gpus, [](const SurveyedGpu& gpu) { return !gpu.self_test.empty(); });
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

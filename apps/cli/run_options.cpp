#include "apps/cli/run_options.h"

#include "core/error.h"
#include "core/text.h"

namespace twinvox::cli {
namespace {

constexpr size_t most_workers = 64;

BackendChoice backend_from(const Value& value) {
  const std::string text = lower_case(value.text);
  if (text == "auto") return {};
  if (text == "cpu") return {BackendChoice::Kind::cpu};
  BackendChoice choice{.kind = BackendChoice::Kind::cuda, .all_devices = text == "cuda:all"};
  if (text == "cuda" || choice.all_devices) return choice;
  const std::string list = text.starts_with("cuda:") ? text.substr(5) : "";
  const std::vector<std::string_view> indices = words(list, ",");
  if (indices.empty() || indices.size() > most_workers || list.find_first_not_of("0123456789,") != std::string::npos ||
      std::ranges::any_of(indices, [](std::string_view index) { return index.size() > 4; })) {
    throw InputError("--backend takes auto, cpu, cuda, cuda:N, cuda:N,M (up to {}) or cuda:all, not '{}'", most_workers,
                     excerpt(text));
  }
  for (const std::string_view index : indices) choice.devices.push_back(std::stoi(std::string(index)));
  return choice;
}

}  // namespace

OptionGroup general_group(CommonOptions& common) {
  return {"General",
          {{"-v, --verbose", "Also print the time of each stage", turns_on(common.run.verbose), running},
           {"-h, --help", "Show this help", turns_on(common.help)},
           {"-V, --version", "Show the version", turns_on(common.version)}}};
}

OptionGroup run_group(CommonOptions& common) {
  RunOptions& run = common.run;
  OptionGroup group{
      "Running",
      limit_options(common, "auto (default), cpu, cuda, cuda:N, cuda:N,M or cuda:all; the cuda forms insist on a GPU",
                    "Limit on host memory, such as 2G (default 80% of what is available)")};
  return group.add(
      {{"--unsupervised", "Use the GPU from this process, for debuggers; a driver crash then ends the run",
        turns_off(run.supervised), running},
       {"--resume", "Keep checkpoints beside the output, and continue from them", turns_on(run.resume), running},
       {"--report FILE", "Write the backend, times, memory and fallbacks as JSON", output(run.report), running},
       {"--quiet", "Print only warnings and errors", turns_on(run.quiet), running}});
}

std::vector<Option> limit_options(CommonOptions& common, const char* backend_help, const char* memory_help) {
  const auto bytes = std::mem_fn(&Value::bytes);
  return {{"--backend NAME", backend_help, parsed(common.backend, backend_from), running},
          {"--threads N", "CPU threads (default OMP_NUM_THREADS, or all that are allowed)",
           integer(common.threads, thread_counts), running},
          {"--memory SIZE", memory_help, parsed(common.run.memory, bytes), running},
          {"--gpu-memory SIZE", "Limit on the memory of each GPU (default what is free)",
           parsed(common.run.gpu_memory, bytes), running},
          gpu_timeout_option(common)};
}

Option gpu_timeout_option(CommonOptions& common) {
  return {"--gpu-timeout SECONDS", "Silence after which a GPU counts as hung (default {})",
          number(common.run.gpu_timeout, {0.1}), running};
}

Option html_option(CommonOptions& common, const char* help) {
  return {"--html FILE", help, output(common.run.page), running | not_empty};
}

std::vector<Option> fsl_running_options(CommonOptions& common) {
  return {nthr_option(common),
          {"--very_verbose", "Print the time of each stage", turns_on(common.run.verbose), running}};
}

Option nthr_option(CommonOptions& common) {
  return {"--nthr N", "CPU threads", integer(common.threads, thread_counts), running | gives_way};
}

}  // namespace twinvox::cli

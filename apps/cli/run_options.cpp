#include "apps/cli/run_options.h"

#include "core/error.h"
#include "core/text.h"
#include "run/host.h"

namespace twinvox {
namespace {

constexpr size_t most_workers = 64;

}  // namespace

BackendChoice backend_from(const Arguments& arguments) {
  const bool hardware_is_cpu = arguments.choice("hardware", {"cuda", "cpu"}) == "cpu";
  const std::string text = lower_case(arguments.text("backend", hardware_is_cpu ? "cpu" : "auto"));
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

Option html_option(const char* help) {
  return {.name = "html", .value = "FILE", .help = help, .affects_result = false};
}

Path page_from(const Arguments& arguments) {
  if (arguments.has("html") && arguments.text("html").empty())
    throw InputError("--html is empty; name a file, or leave it out");
  return arguments.text("html");
}

Option gpu_timeout_option() {
  return {"gpu-timeout", "SECONDS",
          fmt::format("Silence after which a GPU counts as hung (default {})", default_gpu_timeout)};
}

double gpu_timeout_from(const Arguments& arguments) {
  return arguments.number("gpu-timeout", {0.1}).value_or(default_gpu_timeout);
}

OptionGroup run_group() {
  OptionGroup group{
      "Running",
      {{"backend", "NAME", "auto (default), cpu, cuda, cuda:N, cuda:N,M or cuda:all; the cuda forms insist on a GPU"},
       {"threads", "N", "CPU threads (default OMP_NUM_THREADS, or all that are allowed)"},
       {"memory", "SIZE", "Limit on host memory, such as 2G (default 80% of what is available)"},
       {"gpu-memory", "SIZE", "Limit on the memory of each GPU (default what is free)"},
       gpu_timeout_option(),
       {"unsupervised", "", "Use the GPU from this process, for debuggers; a driver crash then ends the run"},
       {"resume", "", "Keep checkpoints beside the output, and continue from them"},
       {"report", "FILE", "Write the backend, times, memory and fallbacks as JSON"},
       {"quiet", "", "Print only warnings and errors"}}};
  for (Option& option : group.options) option.affects_result = false;
  return group;
}

RunOptions run_options_from(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const auto threads = arguments.integer(arguments.has("threads") ? "threads" : "nthr", {1, 1024});
  RunOptions options{.backend = backend_from(arguments),
                     .threads = threads ? static_cast<int>(*threads) : default_thread_count(),
                     .memory = arguments.bytes("memory"),
                     .gpu_memory = arguments.bytes("gpu-memory"),
                     .gpu_timeout = gpu_timeout_from(arguments),
                     .supervised = !arguments.has("unsupervised"),
                     .resume = arguments.has("resume"),
                     .quiet = arguments.has("quiet"),
                     .verbose = arguments.has("verbose") || arguments.has("very_verbose"),
                     .report = arguments.text("report"),
                     .page = page_from(arguments),
                     .config = arguments.text("config"),
                     .command_line = invocation.words,
                     .settings = arguments.settings(),
                     .warnings = arguments.warnings()};
  if (arguments.has("join")) options.backend = {BackendChoice::Kind::cpu};  // It only copies.
  options.settings["command"] = invocation.command.name;
  return options;
}

}  // namespace twinvox

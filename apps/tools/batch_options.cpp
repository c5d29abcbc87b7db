#include "apps/tools/batch_options.h"

#include "apps/cli/abbreviated_outputs.h"
#include "apps/cli/run_options.h"
#include "apps/cli/verdict.h"
#include "core/grid.h"
#include "core/text.h"

namespace twinvox {
namespace {

std::vector<batch::Mention> mentions_in(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  std::vector<batch::Mention> mentions;
  for (const OptionGroup& group : invocation.command.groups) {
    for (const Option& option : group.options) {
      const std::string value = names_files(option, arguments.text(option.name)) ? arguments.text(option.name) : "";
      const bool is_list = option.value == "LIST" || option.value.find(',') != std::string::npos;
      for (const std::string_view path : words(value, is_list ? "," : ""))
        mentions.push_back(
            {resolved(path), option.name == "path" ? arguments.text("regexp") : "", names_output(option)});
    }
  }
  for (const std::string& operand : arguments.operands()) {
    if (!operand.empty()) mentions.push_back({resolved(operand)});
  }
  return mentions;
}

batch::Work work_of(const Invocation& invocation) {
  if (invocation.arguments.has("help") || invocation.arguments.has("version"))
    throw InputError("--help and --version are no job; leave them out");
  invocation.check();
  const Arguments& arguments = invocation.arguments;
  batch::Work work{.command = invocation.command.name, .mentions = mentions_in(invocation)};
  if (!invocation.command.make_job) {
    work.options.settings = arguments.settings();
    work.run = [invocation] { return invocation.command.run(invocation.arguments); };
    return work;
  }
  work.can_split = work.command == "fdk" && !arguments.has("slab") && !arguments.has("join");
  if (arguments.has("join")) work.joined_slabs = arguments.integer("join", {1, max_axis_samples}).value_or(0);
  work.options = run_options_from(invocation);
  work.names_backend = arguments.has("backend") || arguments.has("hardware") || arguments.has("join");
  work.names_threads = arguments.has("threads") || arguments.has("nthr");
  work.names_gpu_timeout = arguments.has("gpu-timeout");
  work.make_job = [invocation] { return invocation.make_job(); };
  return work;
}

}  // namespace

OptionGroup batch_group() {
  OptionGroup group{
      "Batch",
      {{"logs", "FOLDER", "For the logs, the summary, and the record of what is finished"},
       {"jobs", "N", "Jobs at a time (default as the cores, GPUs and memory allow)"},
       {"dry-run", "", "Check every job's options and inputs, say what would run, and write nothing"},
       {"verify", "FRACTION", "Run this share of the jobs on both backends, and fail those on which they disagree"},
       {"make-folders", "", "Create the folders that the outputs go into"},
       {"slurm", "", "Submit the jobs to Slurm as an array"},
       {"sbatch", "OPTIONS", "For sbatch, in one pair of quotes, such as '--partition=gpu --gpus=1'"},
       {"wait", "", "Return only when Slurm has run the jobs, with their exit code"}}};
  for (Option& option : group.options) option.affects_result = false;
  return group;
}

BatchOptions batch_options_from(const Arguments& arguments, const Path& folder) {
  for (const char* name : {"sbatch", "wait"}) {
    if (arguments.has(name) && !arguments.has("slurm")) throw InputError("--{} needs --slurm", name);
  }
  if (arguments.text("logs", folder).empty()) throw InputError("--logs is empty; name a folder, or leave it out");
  for (const std::string& warning : arguments.warnings()) fmt::print(stderr, "twinvox: warning: {}\n", warning);
  BatchOptions options{.folder = arguments.text("logs", folder),
                       .page = page_from(arguments),
                       .backend = backend_from(arguments),
                       .threads = arguments.integer("threads", {1, 1024}),
                       .memory = arguments.bytes("memory"),
                       .gpu_memory = arguments.bytes("gpu-memory"),
                       .gpu_timeout = gpu_timeout_from(arguments),
                       .jobs_at_once = arguments.integer("jobs", {1, 1000}),
                       .verify_fraction = arguments.number("verify", {0, 1}).value_or(0),
                       .make_folders = arguments.has("make-folders"),
                       .dry_run = arguments.has("dry-run"),
                       .quiet = arguments.has("quiet")};
  if (arguments.has("slurm")) options.slurm = {arguments.text("sbatch"), arguments.has("wait")};
  return options;
}

batch::Work batch_work_from(const std::vector<std::string>& args) {
  const Invocation invocation(args);
  if (invocation.command.name == "batch") throw InputError("a batch cannot be a job of another; list its jobs here");
  batch::Work work = work_of(invocation);
  if (work.command != "verify") return work;
  // Its files are those of the command that it runs.
  batch::Work verified = work_of(verified_invocation(invocation.arguments));
  for (const batch::Mention& file : work.mentions) {
    if (!file.is_output) continue;
    verified.mentions.push_back(file);
    verified.options.callers_outputs.emplace_back(file.path);
  }
  verified.command = work.command;
  verified.can_split = false;
  verified.run = work.run;
  return verified;
}

}  // namespace twinvox

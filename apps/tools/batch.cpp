#include "apps/tools/batch.h"

#include "core/text.h"

namespace twinvox::cli {
namespace {

std::vector<batch::FileArgument> file_arguments_in(const Arguments& arguments) {
  std::vector<batch::FileArgument> file_arguments;
  for (const Option& option : arguments.options()) {
    const Binding& binding = option.binding;
    const std::string value = arguments.text(option);
    if (binding.role == FileRole::none || std::ranges::count(binding.keywords, value) > 0) continue;
    const std::string pattern = binding.pattern == nullptr ? "" : arguments.value(binding.pattern).text;
    for (const std::string_view path : words(value, binding.role == FileRole::input_list ? "," : ""))
      file_arguments.push_back({resolved(path), pattern, option.is_output()});
  }
  for (const std::string& operand : arguments.operands()) {
    if (!operand.empty()) file_arguments.push_back({resolved(operand)});
  }
  return file_arguments;
}

batch::Work work_of(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const CommonOptions& common = *invocation.common;
  if (arguments.has(&common.help) || arguments.has(&common.version))
    throw InputError("--help and --version are no job; leave them out");
  invocation.check();
  batch::Work work{.command = invocation.command.name, .file_arguments = file_arguments_in(arguments)};
  if (!invocation.command.make_job) {
    work.options.settings = arguments.settings();
    work.run = [invocation] { return invocation.run(); };
    return work;
  }
  work.options = invocation.run_options();
  work.can_split = invocation.command.can_split && !arguments.has(&common.slabs);
  work.joined_slabs = static_cast<int>(common.joined_slabs());
  work.names_backend = common.backend || arguments.has(&common.run.backend.kind) || work.joined_slabs > 0;
  work.names_threads = common.threads.has_value();
  work.names_gpu_timeout = arguments.has(&common.run.gpu_timeout);
  work.make_job = [invocation] { return invocation.make_job(); };
  return work;
}

bool starts_a_command(const std::string& word) {
  return Path(word).filename() == "twinvox" ||
         std::ranges::any_of(commands(), [&](const Command& command) { return words(command.name).front() == word; });
}

ExitCode run_batch_command(const BatchArguments& given, const Arguments& arguments, const CommonOptions& common) {
  const std::vector<std::string>& operands = arguments.operands();
  if (operands.empty()) throw InputError("batch needs a manifest, as in 'twinvox batch jobs.json'");
  const bool is_one_job = operands.size() > 1 && starts_a_command(operands.front());
  const Path source = operands.front();
  BatchOptions options =
      given.completed(arguments, common, is_one_job ? "twinvox.batch" : Path(source).replace_extension(".batch"));
  if (is_one_job) return run_batch({{"job", operands}}, options);
  options.sources = {source};
  if (operands.size() == 1) return run_batch(read_manifest(source), options);
  if (!starts_a_command(operands[1])) {
    throw InputError("'{}' is no command. Give one manifest, or a table and after -- the command for its rows",
                     excerpt(operands[1]));
  }
  return run_batch(read_job_table(source, {operands.begin() + 1, operands.end()}), options);
}

}  // namespace

OptionGroup BatchArguments::group() {
  return {"Batch",
          {{"--logs FOLDER", "For the logs, the summary, and the record of what is finished", output(options.folder)},
           {"--jobs N", "Jobs at a time (default as the cores, GPUs and memory allow)",
            integer(options.jobs_at_once, {1, 1000})},
           {"--dry-run", "Check every job's options and inputs, say what would run, and write nothing",
            turns_on(options.dry_run)},
           {"--verify FRACTION", "Run this share of the jobs on both backends, and fail those on which they disagree",
            number(options.verify_fraction, {0, 1})},
           {"--make-folders", "Create the folders that the outputs go into", turns_on(options.make_folders)},
           {"--slurm", "Submit the jobs to Slurm as an array", turns_on(uses_slurm)},
           {"--sbatch OPTIONS", "For sbatch, in one pair of quotes, such as '--partition=gpu --gpus=1'",
            text(slurm.sbatch)},
           {"--wait", "Return only when Slurm has run the jobs, with their exit code", turns_on(slurm.wait)}}};
}

BatchOptions BatchArguments::completed(const Arguments& arguments, const CommonOptions& common,
                                       const Path& folder) const {
  arguments.refuse_without(&slurm.sbatch, &uses_slurm);
  arguments.refuse_without(&slurm.wait, &uses_slurm);
  BatchOptions all = options;
  if (!arguments.has(&options.folder)) all.folder = folder;
  if (all.folder.empty()) throw InputError("--logs is empty; name a folder, or leave it out");
  for (const std::string& warning : arguments.warnings()) fmt::print(stderr, "twinvox: warning: {}\n", warning);
  all.page = common.run.page;
  all.backend = common.chosen_backend();
  all.threads = common.threads;
  all.memory = common.run.memory;
  all.gpu_memory = common.run.gpu_memory;
  all.gpu_timeout = common.run.gpu_timeout;
  all.quiet = common.run.quiet;
  if (uses_slurm) all.slurm = slurm;
  return all;
}

batch::Work batch_work_from(const std::vector<std::string>& args) {
  const Invocation invocation(args);
  if (invocation.command.name == "batch") throw InputError("a batch cannot be a job of another; list its jobs here");
  batch::Work work = work_of(invocation);
  if (work.command != "verify") return work;
  // Its files are those of the command that it runs.
  batch::Work verified = work_of(verified_invocation(invocation.arguments));
  for (const batch::FileArgument& file : work.file_arguments) {
    if (!file.is_output) continue;
    verified.file_arguments.push_back(file);
    verified.options.callers_outputs.emplace_back(file.path);
  }
  verified.command = work.command;
  verified.can_split = false;
  verified.run = work.run;
  return verified;
}

Command batch_command(CommonOptions& common) {
  const auto given = std::make_shared<BatchArguments>();
  const OptionGroup jobs =
      given->group().add({{"--split N", "Compute each fdk as this many slabs, and then join them",
                           integer(given->options.slabs, {1, 1000})},
                          html_option(common, "Also write the summary as a page that points out unusual jobs")});
  OptionGroup limits{"Running (for the whole batch, or for each task on Slurm; a job's own options win)",
                     limit_options(common, "auto (default), cpu, cuda or cuda:N,M; the cuda forms insist on a GPU",
                                   "Limit on host memory, such as 32G (default 80% of what is available)")};
  limits.add({{"--quiet", "Print only the jobs that fail", turns_on(common.run.quiet)}});
  return {.name = "batch",
          .summary = "Run many jobs on this machine's GPUs and cores or on Slurm, skipping those that are finished.",
          .operands = "JOBS.json | TABLE.csv -- COMMAND... | -- COMMAND...",
          .example =
              "twinvox batch --html study.html scans.csv -- \\\n"
              "      fdk -p {folder} -r projections.mha -g {folder}/geometry.xml -o {name}.mha",
          .groups = {jobs, limits},
          .run = [given, &common](const Arguments& arguments) { return run_batch_command(*given, arguments, common); }};
}

}  // namespace twinvox::cli

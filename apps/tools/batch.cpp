#include "apps/cli/run_options.h"
#include "apps/tools/batch_options.h"
#include "batch/manifest.h"
#include "core/text.h"

namespace twinvox {
namespace {

bool starts_a_command(const std::string& word) {
  return Path(word).filename() == "twinvox" ||
         std::ranges::any_of(commands(), [&](const Command& command) { return words(command.name).front() == word; });
}

ExitCode run_batch_command(const Arguments& arguments) {
  const std::vector<std::string>& operands = arguments.operands();
  if (operands.empty()) throw InputError("batch needs a manifest, as in 'twinvox batch jobs.json'");
  const bool is_one_job = operands.size() > 1 && starts_a_command(operands.front());
  const Path source = operands.front();
  BatchOptions options =
      batch_options_from(arguments, is_one_job ? "twinvox.batch" : Path(source).replace_extension(".batch"));
  options.slabs = static_cast<int>(arguments.integer("split", {1, 1000}).value_or(1));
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

Command batch_command() {
  OptionGroup jobs = batch_group();
  jobs.options.push_back({"split", "N", "Compute each fdk as this many slabs, and then join them"});
  jobs.options.push_back(html_option("Also write the summary as a page that points out unusual jobs"));
  const OptionGroup limits{
      "Running (for the whole batch, or for each task on Slurm; a job's own options win)",
      {{"backend", "NAME", "auto (default), cpu, cuda or cuda:N,M; the cuda forms insist on a GPU"},
       {"threads", "N", "CPU threads (default OMP_NUM_THREADS, or all that are allowed)"},
       {"memory", "SIZE", "Limit on host memory, such as 32G (default 80% of what is available)"},
       {"gpu-memory", "SIZE", "Limit on the memory of each GPU (default what is free)"},
       gpu_timeout_option(),
       {"quiet", "", "Print only the jobs that fail"}}};
  return {.name = "batch",
          .summary = "Run many jobs on this machine's GPUs and cores or on Slurm, skipping those that are finished.",
          .operands = "JOBS.json | TABLE.csv -- COMMAND... | -- COMMAND...",
          .example =
              "twinvox batch --html study.html scans.csv -- \\\n"
              "      fdk -p {folder} -r '.*\\.tif' -g {folder}/geometry.xml -o {name}.mha",
          .groups = {jobs, limits},
          .run = run_batch_command};
}

}  // namespace twinvox

#include "apps/tools/batch_options.h"
#include "batch/manifest.h"
#include "core/text.h"

namespace twinvox::cli {
namespace {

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
              "      fdk -p {folder} -r '.*\\.tif' -g {folder}/geometry.xml -o {name}.mha",
          .groups = {jobs, limits},
          .run = [given, &common](const Arguments& arguments) { return run_batch_command(*given, arguments, common); }};
}

}  // namespace twinvox::cli

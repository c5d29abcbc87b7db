#pragma once

#include "io/file/file.h"
#include "run/failure.h"
#include "run/options.h"

namespace twinvox {

inline constexpr size_t max_batch_jobs = 100'000;

struct NamedJob {
  std::string name;
  std::vector<std::string> args;      ///< A command line of this program, less the program's name.
  std::string problem;                ///< If not empty, the job fails with this message and is not run.
  std::vector<std::string> warnings;  ///< What whoever listed the job knows, and the job cannot.
};

struct SlurmOptions {
  std::string sbatch;  ///< The user's options, as on an #SBATCH line.
  bool wait = false;
};

struct BatchOptions {
  Path folder;  ///< For the logs, the summary, and what is finished. It is created if need be.
  Path page;
  /// For the whole batch here, or for each task on Slurm. A job's own options win.
  BackendChoice backend;
  std::optional<int> threads;
  std::optional<std::int64_t> memory, gpu_memory;
  double gpu_timeout = default_gpu_timeout;

  std::optional<int> jobs_at_once;
  int slabs = 1;  ///< Into which each reconstruction is split.
  double verify_fraction = 0;
  bool make_folders = false;  ///< Create the folders that outputs go into.
  bool dry_run = false;
  bool quiet = false;
  std::optional<SlurmOptions> slurm;
  std::vector<Path> sources;  ///< The files that list the jobs, which nothing may overwrite.
};

/// Runs each job that is not finished already in a process of its own, or hands them to Slurm. Prints the summary,
/// and returns the highest exit code of any job. Call it from the main thread, after handle_interrupts().
ExitCode run_batch(const std::vector<NamedJob>& jobs, const BatchOptions& options);

/// {"version": 1, "jobs": [{"name": "...", "args": ["fdk", "..."]}]}
std::vector<NamedJob> read_manifest(const Path& path);

/// One job for each row of a table as spreadsheets save it: `command` with each {COLUMN} replaced by the row's cell.
std::vector<NamedJob> read_job_table(const Path& path, const std::vector<std::string>& command);

}  // namespace twinvox

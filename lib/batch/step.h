#pragma once

#include "batch/records.h"
#include "run/supervisor/supervisor.h"

namespace twinvox::batch {

/// A job's command line, as the program understands it.
struct Work {
  std::string command;
  std::vector<FileArgument> file_arguments;
  bool can_split = false;  ///< It takes --slab and --join.
  int joined_slabs = 0;    ///< The value of its --join.
  RunOptions options;
  bool names_backend = false, names_threads = false, names_gpu_timeout = false;
  MakeJob make_job;               ///< If it has one, the outline tells its files; otherwise its arguments do.
  std::function<ExitCode()> run;  ///< If it has this, that is what runs.
};

/// Throws an InputError for a bad command line.
using Interpret = std::function<Work(const std::vector<std::string>& args)>;

/// The life of a job's process, from the words that follow step_argument.
ExitCode serve_step(const std::vector<std::string>& words, const Interpret& interpret);

}  // namespace twinvox::batch

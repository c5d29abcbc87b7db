#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "operation/run_settings.h"

namespace twinvox {

/// How the program runs a job, and what it tells of the run.
struct RunOptions : RunSettings {
  bool supervised = true;
  bool quiet = false;
  bool verbose = false;
  std::filesystem::path report;
  std::filesystem::path page;    ///< If this is among the job's outputs, the run adds its own account to it.
  std::filesystem::path config;  ///< Where options came from, which no output may replace.
  std::vector<std::filesystem::path> callers_outputs;  ///< Must not be among the job's files.

  std::vector<std::string> command_line;        ///< From which a worker builds the same job.
  std::map<std::string, std::string> settings;  ///< What a checkpoint must have been made with.
  std::vector<std::string> warnings;            ///< About the command line.
};

}  // namespace twinvox

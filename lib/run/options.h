#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"

namespace twinvox {

struct BackendChoice {
  enum class Kind { automatic, cpu, cuda };

  Kind kind = Kind::automatic;
  std::vector<int> devices;  ///< The cards that share the job. With none, the best usable one does it.
  bool all_devices = false;
};

inline constexpr double default_gpu_timeout = 20;

/// How to run a job. None of it changes the result by more than rounding.
struct RunOptions {
  BackendChoice backend;
  int threads = 1;
  std::optional<std::int64_t> memory, gpu_memory;
  double gpu_timeout = default_gpu_timeout;  ///< Seconds of silence after which a GPU counts as hung.
  bool supervised = true;
  bool resume = false;
  /// With `resume`: if not zero, the pieces are those of a plain run, and checkpoints at least these seconds apart.
  double checkpoint_interval = 0;
  std::optional<Fault> gpu_fault;  ///< Why no GPU will work, if that is known already.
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

#pragma once

#include "io/job/slab_files.h"
#include "options/option.h"
#include "run/options.h"

namespace twinvox::cli {

/// What the program itself reads of a command's options. Each command has only some of these.
struct CommonOptions {
  RunOptions run;
  std::optional<BackendChoice> backend;  ///< It overrides that of `run`, which RTK's --hardware sets.
  std::optional<int> threads;
  SlabChoice slabs;
  bool help = false, version = false;

  BackendChoice chosen_backend() const { return backend.value_or(run.backend); }
  /// Zero without --join.
  std::int64_t joined_slabs() const { return slabs.number == 0 ? slabs.count : 0; }
};

/// The traits of an option that only says how to run.
inline constexpr unsigned running = before_job | keeps_checkpoint;
inline constexpr Bounds thread_counts{1, 1024};

/// The options of every command.
OptionGroup general_group(CommonOptions& common);
/// Those of every computing command.
OptionGroup run_group(CommonOptions& common);
/// The start of that group, which a batch has too, with other help for two of them.
std::vector<Option> limit_options(CommonOptions& common, const char* backend_help, const char* memory_help);

Option gpu_timeout_option(CommonOptions& common);
Option html_option(CommonOptions& common, const char* help);
/// FSL's name for --threads.
Option nthr_option(CommonOptions& common);
/// That and the others of eddy's that say how to run.
std::vector<Option> fsl_running_options(CommonOptions& common);

}  // namespace twinvox::cli

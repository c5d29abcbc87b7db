#pragma once

#include "apps/cli/command.h"
#include "batch/batch.h"
#include "batch/step.h"

namespace twinvox::cli {

/// The options of a command that runs a batch.
struct BatchArguments {
  BatchOptions options;
  bool uses_slurm = false;
  SlurmOptions slurm;

  /// None has the name of one in run_group().
  OptionGroup group();
  /// With --html and the options of run_group(), as limits for the whole batch. `folder` stands unless --logs names
  /// another.
  BatchOptions completed(const Arguments& arguments, const CommonOptions& common, const Path& folder) const;
};

/// What a job's process needs to know of its command line.
batch::Work batch_work_from(const std::vector<std::string>& args);

}  // namespace twinvox::cli

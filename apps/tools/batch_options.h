#pragma once

#include "apps/cli/command.h"
#include "batch/batch.h"
#include "batch/step.h"

namespace twinvox {

/// The options of a command that runs a batch. None has the name of one in run_group().
OptionGroup batch_group();

/// Also reads --html and the options of run_group(), as limits for the whole batch, on commands that have them.
/// `folder` stands unless --logs names another.
BatchOptions batch_options_from(const Arguments& arguments, const Path& folder);

/// What a job's process needs to know of its command line.
batch::Work batch_work_from(const std::vector<std::string>& args);

}  // namespace twinvox

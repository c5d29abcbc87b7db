#pragma once

#include "apps/command.h"
#include "run/options.h"

namespace twinvox {

/// The options of every computing command.
OptionGroup run_group();
Option gpu_timeout_option();

double gpu_timeout_from(const Arguments& arguments);

/// Also reads RTK's --hardware and FSL's --nthr, on commands that have them.
RunOptions run_options_from(const Invocation& invocation);

}  // namespace twinvox

#pragma once

#include "apps/cli/command.h"
#include "io/file/file.h"
#include "run/options.h"

namespace twinvox {

/// The options of every computing command.
OptionGroup run_group();
Option gpu_timeout_option();
Option html_option(const char* help);

BackendChoice backend_from(const Arguments& arguments);
/// Empty without --html.
Path page_from(const Arguments& arguments);
double gpu_timeout_from(const Arguments& arguments);

/// Also reads RTK's --hardware and FSL's --nthr, on commands that have them.
RunOptions run_options_from(const Invocation& invocation);

}  // namespace twinvox

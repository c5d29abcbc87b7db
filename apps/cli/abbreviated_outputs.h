#pragma once

#include "io/job/job.h"
#include "options/arguments.h"

namespace twinvox::cli {

/// A shortened option can read like an input, as `--field` does for `--field-out`. Throws an InputError if one names a
/// file that is there, unless this program evidently wrote it as that output. `outputs` are the command's, if known.
void check_abbreviated_outputs(const Arguments& arguments, const std::vector<Output>& outputs);

}  // namespace twinvox::cli

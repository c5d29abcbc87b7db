#pragma once

#include "apps/cli/command.h"

namespace twinvox {

/// Whether an option with this value names files, and whether those are written.
bool names_files(const Option& option, const std::string& value);
bool names_output(const Option& option);

/// A shortened option can read like an input, as `--field` does for `--field-out`. Throws an InputError if one names a
/// file that is there, unless this program evidently wrote it as that output. `outputs` are the command's, if known.
void check_abbreviated_outputs(const Invocation& invocation, const std::vector<Output>& outputs);

}  // namespace twinvox

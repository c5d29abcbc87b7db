#pragma once

#include "apps/cli/command.h"

namespace twinvox {

OptionGroup bids_group();

/// `dwi --bids IN OUT`: a batch with one job for each session.
ExitCode run_dwi_bids(const Arguments& arguments);

}  // namespace twinvox

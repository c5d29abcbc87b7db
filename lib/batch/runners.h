#pragma once

#include "batch/plan.h"
#include "run/console.h"

namespace twinvox::batch {

/// Runs the pending tasks on this machine, and gives each its outcome.
void run_here(Plan& plan, Console& console);

/// Submits the pending tasks as arrays, and after them a job that writes the summary.
/// Returns whether that job has ended, as it has if the options say to wait.
bool submit_to_slurm(const Plan& plan, Console& console);

/// Throws an InputError while Slurm still has jobs of an earlier submission from this folder.
void check_not_queued(const Folder& folder);

/// Throws an InputError for options that would undo the batch's own.
void check_sbatch_options(const std::string& options);

}  // namespace twinvox::batch

#pragma once

#include "batch/plan.h"

namespace twinvox::batch {

/// Its outline's, or else those that its options name.
std::vector<std::string> outputs_of(const Task& task);

/// Fails both of two jobs that write one file, or of which the later writes what the earlier reads.
void refuse_clashes(std::vector<Task>& tasks);

/// Gives each job its needs, and decides which jobs are to be run, skipped, failed or blocked.
void link_tasks(std::vector<Task>& tasks);

Outcome clash_over(const std::string& file, const std::string& other_job);

}  // namespace twinvox::batch

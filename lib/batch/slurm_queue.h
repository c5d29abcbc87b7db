#pragma once

#include "batch/children.h"

// What Slurm says of its limits, and of the jobs that a batch has submitted.

namespace twinvox::batch {

/// Nothing if there is no such command.
std::optional<Children::Ended> ask_slurm(const std::string& command, const std::vector<std::string>& arguments);

struct SlurmJob {
  std::string number;   ///< Empty if sbatch has not said.
  std::string cluster;  ///< Empty for this machine's own.
};

/// From "number" or "number;cluster", as `sbatch --parsable` prints it.
SlurmJob job_named(std::string_view line);

/// What sbatch's options, or its environment, give as --clusters.
std::string clusters_in(const std::string& options);

/// Zero where arrays are turned off.
size_t most_array_tasks(const std::string& clusters);

/// For check_not_queued().
void note_submitted(const Folder& folder, std::span<const SlurmJob> jobs);

}  // namespace twinvox::batch

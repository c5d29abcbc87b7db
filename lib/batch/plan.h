#pragma once

#include "batch/records.h"
#include "run/console.h"

namespace twinvox::batch {

/// A job, or one of the slabs or the joining of a job that is split.
struct Task {
  std::string name;
  std::vector<std::string> args;
  Examination found;
  Outcome outcome;            ///< Pending if the task is to be run.
  std::vector<size_t> needs;  ///< The earlier tasks that are to be run, and whose outputs this one reads.
  int slab = 0, slabs = 0;
  bool verify = false;
  std::vector<std::string> warnings;

  bool is_pending() const { return outcome.status == Status::pending; }
};

/// Every job examined, and put in order.
struct Plan {
  Plan(const std::vector<NamedJob>& jobs, const BatchOptions& batch_options);

  /// Looks again at a task whose inputs have been made since. It may turn out to be bad.
  void reexamine(size_t index);
  /// With the options of the whole batch.
  Order order_for(const Task& task) const;
  /// Removes what earlier runs left that could be taken for this one's.
  void clear_leftovers() const;
  std::vector<Row> rows() const;

  const BatchOptions& options;
  Folder folder;
  std::vector<Task> tasks;

 private:
  void examine(const std::vector<size_t>& indices);
  void protect_own_files();
  void choose_sample();
  void split();

  std::map<std::string, std::string> writers_;  // The name of the job that writes each file.
};

// local.cpp defines run_here, and slurm.cpp the rest.

/// Runs the pending tasks on this machine, and gives each its outcome.
void run_here(Plan& plan, Console& console);

/// Submits the pending tasks as arrays, and after them a job that writes the summary.
/// Returns once that job has ended, if the options say to wait.
void submit_to_slurm(const Plan& plan, Console& console);

/// Throws an InputError while Slurm still has jobs of an earlier submission from this folder.
void check_not_queued(const Folder& folder);

/// Throws an InputError for options that would undo the batch's own.
void check_sbatch_options(const std::string& options);

}  // namespace twinvox::batch

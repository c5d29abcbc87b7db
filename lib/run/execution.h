#pragma once

#include "run/checkpoint.h"
#include "run/claimed_folder.h"
#include "run/supervisor.h"
#include "run/worker.h"

namespace twinvox {

/// One run of a job, from choosing a backend to putting the outputs in place.
class Execution {
 public:
  /// `label` tells the workspaces of two runs of one job apart.
  explicit Execution(RunOptions options, std::string label = "partial");

  /// Leaves every output whole in the workspace. A BackendError means that a demanded GPU was unusable.
  void compute(const MakeJob& make_job);
  /// Moves the outputs into place, and writes the report.
  void commit();

  const JobOutline& outline() const { return job_->outline(); }
  const Workspace& workspace() const { return folder_->workspace(); }
  const RunRecord& record() { return ledger_.record(); }

 private:
  void check_outputs() const;
  void open_workspace();
  int64_t host_limit() const;
  void compute_on_cpu();

  RunOptions options_;
  std::string label_;
  Stopwatch clock_;
  Ledger ledger_;
  std::unique_ptr<Job> job_;
  std::optional<ClaimedFolder> folder_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<Supervisor> supervisor_;  // Last, so that workers end before their workspace goes.
};

}  // namespace twinvox

#pragma once

#include "run/console.h"
#include "run/supervisor/supervisor.h"
#include "run/workspace/checkpoint.h"
#include "run/workspace/claim.h"

namespace twinvox {

std::vector<Path> paths_of(const std::vector<Output>& outputs);

/// Throws an InputError unless every output can be written, and none is another output or an input.
void check_outputs(const Job& job, const RunOptions& options);

/// The workspace of a run that keeps checkpoints.
Path checkpoint_folder(const Path& main_output);

// report.cpp defines the next two.

/// The JSON of --report.
std::string report_of(const RunRecord& record, const RunOptions& options, const std::vector<Path>& outputs);

/// Adds the warnings, the backend and the times to a page that a job has written.
void describe_run_in(const Path& page, const RunRecord& record, const RunOptions& options);

/// One run of a job, from choosing a backend to putting the outputs in place.
class Execution {
 public:
  /// `label` tells the workspaces of two runs of one job apart.
  explicit Execution(RunOptions options, std::string label = usual_label);

  /// Leaves every output whole in the workspace. A BackendError means that a demanded GPU was unusable.
  void compute(const MakeJob& make_job);
  /// Moves the outputs into place, and writes the report.
  void commit();

  const Job& job() const { return *job_; }
  const Workspace& workspace() const { return folder_->workspace(); }
  const RunRecord& record() { return log_.record(); }

 private:
  static constexpr const char* usual_label = "partial";

  void start_gpus();
  void open_workspace();
  void check_space();

  RunOptions options_;
  std::string label_;
  Stopwatch since_checkpoint_;
  int checkpoints_ = 0;
  double pause_seconds_ = 0;
  Console console_;
  RunLog log_;
  std::unique_ptr<Job> job_;
  std::optional<ClaimedFolder> folder_;
  std::optional<Checkpoint> checkpoint_;
  IdleSessions idle_sessions_;
  std::unique_ptr<Gpus> gpus_;  // Last, so that workers end before their workspace goes.
};

}  // namespace twinvox

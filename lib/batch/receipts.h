#pragma once

#include "batch/records.h"
#include "io/job/workspace.h"

namespace twinvox::batch {

/// The files of a job, resolved. An output may be a folder.
struct JobFiles {
  std::vector<Path> inputs, outputs;
};

/// Knows whether a job is finished and unchanged.
class ReceiptStore {
 public:
  /// Notes the state of the inputs now, so that a change during the run counts as one.
  ReceiptStore(const Folder& folder, const std::vector<std::string>& args,
               const std::map<std::string, std::string>& settings, JobFiles files);

  /// The stored outcome as skipped, or else a pending one whose message says what has changed.
  Outcome earlier() const;
  /// Records the outputs that are in place.
  void record(const Outcome& outcome) const;
  /// Records outputs that are about to be moved, so that there is no moment at which they are whole but unknown.
  void record_staged(const Outcome& outcome, const Workspace& workspace, const std::vector<Path>& outputs) const;

 private:
  std::map<std::string, std::string> present_outputs() const;
  void store(const Outcome& outcome, std::map<std::string, std::string> outputs) const;

  std::vector<Path> outputs_;
  Path path_;
  std::string request_, inputs_;
};

}  // namespace twinvox::batch

#pragma once

#include <map>
#include <string>

#include "core/monitor.h"
#include "run/job.h"

namespace twinvox {

/// Its size and times, which change whenever the file does.
std::string stamp_of(const std::filesystem::path& path);

/// The file in a workspace that says which units are finished, and of which job.
class Checkpoint {
 public:
  Checkpoint(Workspace workspace, const JobOutline& outline, std::map<std::string, std::string> settings);

  /// What an earlier run finished of this very job. Warns if it finds the work of another.
  RangeSet load(Monitor& monitor) const;
  /// Flushes the workspace to the disk first, so that even a power cut cannot make the file claim too much.
  void save(const RangeSet& finished) const;

 private:
  Workspace workspace_;
  int64_t units_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, std::string> inputs_;  // Each file's size and times.
};

}  // namespace twinvox

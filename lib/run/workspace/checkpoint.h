#pragma once

#include <map>
#include <span>
#include <string>

#include "core/monitor.h"
#include "io/job/job.h"

namespace twinvox {

/// Its size and times, which change whenever the file does.
std::string stamp_of(const std::filesystem::path& path);

/// The file in a workspace that says which units are finished, and of which job.
class Checkpoint {
 public:
  Checkpoint(Workspace workspace, Job& job, std::map<std::string, std::string> settings);

  /// What an earlier run finished of this very job, and is still whole. Warns of whatever it cannot use.
  RangeSet load(Monitor& monitor);
  /// Those that the earlier runs gave while they computed it.
  const std::vector<std::string>& earlier_warnings() const { return earlier_warnings_; }
  /// Flushes the workspace to the disk first, so that even a power cut cannot make the file claim too much.
  void save(const RangeSet& finished, std::span<const std::string> warnings);

 private:
  struct CheckedUnits {
    Range units;
    std::uint32_t checksum = 0;
  };

  /// Returns why the work cannot be continued, if so.
  std::optional<std::string> read(RangeSet& finished, Monitor& monitor);
  RangeSet checked_units() const;

  Workspace workspace_;
  Job& job_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, std::string> inputs_;  // Each file's size and times.
  std::vector<CheckedUnits> checked_;
  std::vector<std::string> earlier_warnings_;
};

}  // namespace twinvox

#pragma once

#include <algorithm>

#include "io/file/checksum.h"
#include "run/job.h"

namespace twinvox {

/// Job::can_resume() for units that follow one another, of which the last writes the outputs.
/// `has_state` says whether the workspace holds what a number of units left.
template <typename HasState>
bool can_resume_sequence(const JobOutline& outline, const Workspace& workspace, const RangeSet& finished,
                         HasState has_state) {
  const int64_t done = finished.count();
  if (finished.ranges().front() != Range{0, done}) return false;
  if (done < outline.units) return has_state(done);
  return std::ranges::all_of(
      outline.outputs, [&](const Output& output) { return std::filesystem::exists(workspace.staged(output.path)); });
}

/// Job::checksum() for the same. The state between units has a checksum of its own.
inline std::uint32_t checksum_of_sequence(const JobOutline& outline, const Workspace& workspace, Range units) {
  std::uint32_t checksum = 0;
  if (units.end < outline.units) return checksum;
  for (const Output& output : outline.outputs) checksum = checksum_of(workspace.staged(output.path), checksum);
  return checksum;
}

}  // namespace twinvox

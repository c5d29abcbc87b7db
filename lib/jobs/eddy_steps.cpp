#include "jobs/eddy_steps.h"

#include <fmt/core.h>

#include "io/fsl/estimate_file.h"

namespace twinvox {
namespace {

Path estimate_path(const Workspace& workspace, int64_t unit) {
  return workspace.scratch(fmt::format("estimate-{}", unit));
}

}  // namespace

bool EddySteps::has_state(const Workspace& workspace, int64_t next_unit) const {
  return next_unit == first_ || read_estimate(estimate_path(workspace, next_unit - 1)).has_value();
}

void EddySteps::compute(const Level& level, const Ends& ends, Backend& backend, Range wanted,
                        const Workspace& workspace, const Limits& limits, Monitor& monitor) const {
  const Range own = intersection(wanted, units());
  Estimate estimate =
      own.begin == first_ ? ends.start() : read_estimate(estimate_path(workspace, own.begin - 1)).value();
  std::optional<Level> moved;
  auto estimation = std::make_unique<Estimation>(problem_, level, backend.dwi(), limits.memory.device, monitor);
  for (int64_t unit = own.begin; unit < own.end; ++unit) {
    if (unit + 1 < units().end) {
      take_step(unit - first_, *estimation, estimate);
      const HostStage stage(monitor, "checkpoint");
      write_estimate(estimate_path(workspace, unit), estimate);
      // The last few units may not have been reported when a run ends, so those before them must survive.
      std::filesystem::remove(estimate_path(workspace, unit - 4));
    } else {
      if (const std::optional<Pose> back = move_to_reference(problem_, estimate)) {
        estimation.reset();
        moved.emplace(level, *back);
        estimation = std::make_unique<Estimation>(problem_, *moved, backend.dwi(), limits.memory.device, monitor);
      }
      ends.write_outputs(*estimation, estimate);
    }
    monitor.advance(1);
    monitor.finished({unit, unit + 1});
  }
}

}  // namespace twinvox

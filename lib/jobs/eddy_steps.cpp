#include "jobs/eddy_steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "io/estimate_file.h"

namespace twinvox {
namespace {

/// Joined runs may have been scaled differently. The mean of a whole b=0 volume hardly changes with movement.
void warn_of_uneven_gain(const Study& study, const Level& level, Monitor& monitor) {
  if (study.shells.front().is_weighted()) return;
  std::vector<std::pair<double, int64_t>> totals;
  for (const int64_t n : study.shells.front().volumes) {
    const std::span<const float> volume = level.view().volume(n);
    totals.emplace_back(std::accumulate(volume.begin(), volume.end(), 0.0), n);
  }
  const auto [dimmest, brightest] = std::ranges::minmax(totals);
  if (brightest.first <= 1.08 * dimmest.first) return;
  monitor.warn(
      fmt::format("b=0 volume {} is over 8% brighter than volume {}, which can hide outliers or invent them; "
                  "if runs were joined, scale them to the same b=0 mean",
                  brightest.second, dimmest.second));
}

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
  auto estimation = std::make_unique<Estimation>(study_, level, backend.dwi(), limits.memory.device, monitor);
  for (int64_t unit = own.begin; unit < own.end; ++unit) {
    if (unit + 1 < units().end) {
      estimate_step(unit - first_, *estimation, estimate, monitor);
      const HostStage stage(monitor, "checkpoint");
      write_estimate(estimate_path(workspace, unit), estimate);
      // The last few units may not have been reported when a run ends, so those before them must survive.
      std::filesystem::remove(estimate_path(workspace, unit - 4));
    } else {
      if (const std::optional<Pose> back = move_to_reference(study_, estimate)) {
        estimation.reset();
        moved.emplace(level, *back);
        estimation = std::make_unique<Estimation>(study_, *moved, backend.dwi(), limits.memory.device, monitor);
      }
      ends.write_outputs(*estimation, estimate);
    }
    monitor.advance(1);
    monitor.finished({unit, unit + 1});
  }
}

void EddySteps::estimate_step(int64_t step, Estimation& estimation, Estimate& estimate, Monitor& monitor) const {
  if (step == 0) {
    warn_of_uneven_gain(study_, estimation.level(), monitor);
    if (study_.settings.search_coarsely) estimation.search(estimate);
  } else if (step <= movement_iterations()) {
    const bool is_within = step > whole_iterations();
    const double moved_mm = is_within ? estimation.iterate_within(step - whole_iterations() - 1, estimate)
                                      : estimation.iterate(study_.settings.fwhm_mm[step - 1], estimate);
    if (step == movement_iterations() && moved_mm > estimation.level().radius() / 70) {
      monitor.warn(
          fmt::format("a volume still moved by {:.1f} mm in the last iteration; raise --{}, and check the mask",
                      moved_mm, is_within ? "s2v_niter" : "niter"));
    }
  } else if (step <= iterations()) {
    estimation.iterate_field_changes(estimate);
  } else {
    estimation.conclude(estimate);
    if (std::ranges::none_of(estimate.scores, [](const SliceScore& score) { return score.noise > 0; })) {
      const char* untested = "no slice was tested for outliers: only weighted slices with --ol_nvox mask voxels are";
      return study_.settings.outliers.replace ? monitor.warn(untested) : monitor.note(untested);
    }
    monitor.note(fmt::format("Outlier slices: {}{}", estimate.patches.size(),
                             estimate.patches.empty()           ? ""
                             : study_.settings.outliers.replace ? ", replaced"
                                                                : ", kept; --repol replaces them"));
  }
}

}  // namespace twinvox

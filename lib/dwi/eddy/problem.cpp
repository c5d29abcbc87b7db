#include "dwi/eddy/problem.h"

#include <fmt/format.h>

#include <algorithm>

namespace twinvox {

std::vector<EpiWarp> warps_of(std::span<const VolumeParameters> parameters, std::span<const Encoding> scans,
                              const CentredGrid& grid) {
  std::vector<EpiWarp> warps(scans.size());
  for (size_t n = 0; n < scans.size(); ++n) {
    warps[n] = {.translation = narrowed(parameters[n].pose.offset),
                .axis = scans[n].axis,
                .along = narrowed(Mat3{}.rows[scans[n].axis]),
                .mm_per_hz = static_cast<float>(scans[n].readout * grid.step(scans[n].axis))};
    std::ranges::transform(parameters[n].pose.matrix.rows, warps[n].rotation, narrowed);
    std::ranges::copy(parameters[n].eddy_hz, warps[n].eddy_hz);
  }
  return warps;
}

EddyProblem::EddyProblem(std::vector<Encoding> all_scans, SliceGroups excitations, EddySettings chosen, bool has_field)
    : scans(std::move(all_scans)),
      slice_groups(std::move(excitations)),
      settings(std::move(chosen)),
      shells(find_shells(scans, settings.shell_width)),
      merged_shells(merge_small_shells(shells)),
      merged_shell_of(shell_numbers(merged_shells)) {
  if (!has_field && is_registered(settings.reference)) anchor = settings.reference;
  // A field is measured on b=0 volumes, wherever in the series the scanner puts them.
  if (has_field && !shells.front().is_weighted() && is_registered(shells.front().volumes.front()))
    anchor = shells.front().volumes.front();
  while (anchor + 1 < volumes() && !is_registered(anchor)) ++anchor;

  for (int64_t n = 0; n < volumes(); ++n) {
    auto run = std::ranges::find_if(
        runs, [&](const AcquisitionRun& known) { return is_encoded_alike(scans[known.volumes.front()], scans[n]); });
    if (run == runs.end()) run = runs.insert(run, {fmt::format("the run that starts at volume {}", n), {}});
    run->volumes.push_back(n);
  }
}

bool EddyProblem::mixes_axes(const Shell& shell) const {
  return std::ranges::any_of(shell.volumes, [&](int64_t n) { return scans[n].axis != scans[shell.volumes[0]].axis; });
}

bool EddyProblem::shows_field(const Shell& shell) const {
  return !std::ranges::all_of(shell.volumes,
                              [&](int64_t n) { return is_encoded_alike(scans[n], scans[shell.volumes[0]]); });
}

}  // namespace twinvox

#include "dwi/study.h"

#include <fmt/core.h>

#include <algorithm>

#include "dwi/images.h"

namespace twinvox {

std::vector<EpiWarp> warps_of(std::span<const Placement> placements, std::span<const Encoding> scans,
                              const Lattice& lattice) {
  std::vector<EpiWarp> warps(scans.size());
  for (size_t n = 0; n < scans.size(); ++n) {
    warps[n] = {.translation = narrowed(placements[n].pose.translation),
                .axis = scans[n].axis,
                .along = narrowed(Mat3{}.rows[scans[n].axis]),
                .mm_per_hz = static_cast<float>(scans[n].readout * lattice.step(scans[n].axis))};
    std::ranges::transform(placements[n].pose.rotation.rows, warps[n].rotation, narrowed);
    std::ranges::copy(placements[n].eddy_hz, warps[n].eddy_hz);
  }
  return warps;
}

Study::Study(std::vector<Encoding> all_scans, SliceGroups excitations, EddySettings chosen, bool has_field)
    : scans(std::move(all_scans)),
      slice_groups(std::move(excitations)),
      settings(std::move(chosen)),
      shells(find_shells(scans, settings.shell_width)),
      pools(pool_small_shells(shells)),
      pool_of(shell_numbers(pools)) {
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

bool Study::mixes_axes(const Shell& pool) const {
  return std::ranges::any_of(pool.volumes, [&](int64_t n) { return scans[n].axis != scans[pool.volumes[0]].axis; });
}

bool Study::shows_field(const Shell& pool) const {
  return !std::ranges::all_of(pool.volumes,
                              [&](int64_t n) { return is_encoded_alike(scans[n], scans[pool.volumes[0]]); });
}

bool Study::is_registered(int64_t n) const {
  return settings.registered != (scans[n].is_weighted() ? Registered::unweighted : Registered::weighted);
}

int Study::terms_of(int64_t n) const {
  return static_cast<int>(scans[n].is_weighted() ? settings.field : settings.unweighted_field);
}

int Study::terms() const { return static_cast<int>(std::max(settings.field, settings.unweighted_field)); }

}  // namespace twinvox

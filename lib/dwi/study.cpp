#include "dwi/study.h"

#include <algorithm>

#include "dwi/images.h"

namespace twinvox {

EpiWarp warp_of(const Placement& placement, const Scan& scan, const Lattice& lattice) {
  EpiWarp warp{.translation = narrowed(placement.pose.translation),
               .axis = scan.axis,
               .along = narrowed(Mat3{}.rows[scan.axis]),
               .mm_per_hz = static_cast<float>(scan.readout * lattice.step(scan.axis))};
  std::ranges::transform(placement.pose.rotation.rows, warp.rotation, narrowed);
  std::ranges::copy(placement.eddy_hz, warp.eddy_hz);
  return warp;
}

Study::Study(std::vector<Scan> all_scans, SliceGroups excitations, EddySettings chosen, bool has_field)
    : scans(std::move(all_scans)),
      slice_groups(std::move(excitations)),
      settings(std::move(chosen)),
      shells(find_shells(scans, settings.shell_width)),
      pools(pool_small_shells(shells)),
      pool_of(shell_numbers(pools)) {
  if (!has_field && is_registered(settings.reference)) anchor = settings.reference;
  while (anchor + 1 < volumes() && !is_registered(anchor)) ++anchor;
}

bool Study::is_registered(int64_t n) const {
  return settings.registered != (scans[n].is_weighted() ? Registered::unweighted : Registered::weighted);
}

int Study::terms_of(int64_t n) const {
  return static_cast<int>(scans[n].is_weighted() ? settings.field : settings.unweighted_field);
}

int Study::terms() const { return static_cast<int>(std::max(settings.field, settings.unweighted_field)); }

}  // namespace twinvox

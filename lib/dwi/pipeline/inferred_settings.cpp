#include "dwi/pipeline/inferred_settings.h"

#include <algorithm>

namespace twinvox {

bool allows_movement_within_volumes(const DwiSession& session) {
  const auto is_across_slices = [](const Encoding& scan) { return scan.axis == 2; };
  return !session.slice_groups().empty() && std::ranges::none_of(session.scans(), is_across_slices);
}

WithinVolumeSettings usual_within_volume_settings(int64_t order) {
  constexpr size_t iterations = 5;
  return {.order = order, .fwhm_mm = std::vector(iterations, 0.0), .lambda = std::vector(iterations, 1.0)};
}

EddySettings inferred_eddy_settings(const DwiSession& session) {
  constexpr int64_t excitations_per_cosine = 3, most_cosines = 6;
  const size_t reference = session.reference();
  const int64_t excitations = std::ssize(session.slice_groups());
  const int64_t order = std::min(excitations / excitations_per_cosine, most_cosines);
  EddySettings settings;
  settings.wrapped_is_missed = false;
  settings.reference = session.first_volume_of(reference) + session.series()[reference].first_unweighted().value_or(0);
  settings.outliers.replace = true;
  if (excitations > 0 && excitations < session.grid().size.z) settings.outliers.unit = OutlierUnit::both;
  if (order > 0 && allows_movement_within_volumes(session)) settings.within = usual_within_volume_settings(order);
  return settings;
}

}  // namespace twinvox

#include "cuda/dwi/series_plan.h"

#include "backend/require_within.h"
#include "maths/epi_column.h"

namespace twinvox::cuda {

/// The scratch holds at least so many voxels of every volume at once, for the steps across volumes.
constexpr int64_t least_run_voxels = 256;

SeriesPlan::SeriesPlan(const SeriesView& series, int64_t device_bytes) {
  const int64_t voxels = series.grid.voxels(), stored = padded(series.grid.size).product();
  const int64_t least_floats = std::max(series.volumes * least_run_voxels, stored);
  const int64_t slice_warps = series.moves_within ? series.volumes * series.grid.size.z : 0;
  const int64_t shared = slice_warps * int64_t{sizeof(EpiWarp)} + (series.field_changes ? 8 * voxels : 0) + 2 * voxels +
                         4 * std::ssize(series.field) + 12 * (least_floats - stored) +
                         series.volumes * (4 * series.volumes + 4 * samples_per_pick + 256) + 8 * samples_per_pick;
  const int64_t per_volume = 12 * stored + 5 * voxels +
                             int64_t{4} * series.grid.size.z * product_count(max_field_terms) +
                             (series.moves_within ? 4 * voxels * column_scratch : 0);
  require_within({.memory = {0, device_bytes}}, {0, shared + per_volume}, "the buffers for one volume");

  int64_t spare = device_bytes - shared - per_volume;
  for (bool* stays : {&working_stays, &acquired_stays}) {
    *stays = spare >= 4 * std::ssize(series.samples);
    if (*stays) spare -= 4 * std::ssize(series.samples);
  }
  // Enough to fill any card, and brief enough for a display's watchdog.
  constexpr int64_t ample_voxels = 1 << 24;
  batch = std::min({1 + spare / per_volume, divide_up(ample_voxels, voxels), series.volumes});
  scratch_floats = std::max(batch * stored, least_floats);
}

}  // namespace twinvox::cuda

#pragma once

#include "backend/dwi_operations.h"

namespace twinvox::cuda {

inline constexpr int64_t samples_per_pick = 4096;

/// What stays on the device, and how much passes through at a time.
struct SeriesPlan {
  SeriesPlan(const SeriesView& series, int64_t device_bytes);

  bool working_stays = false, acquired_stays = false;
  int64_t batch = 1, scratch_floats = 0;
};

}  // namespace twinvox::cuda

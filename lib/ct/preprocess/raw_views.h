#pragma once

#include <functional>

#include "backend/view_correction.h"
#include "ct/preprocess/detector_faults.h"

namespace twinvox::ct {

/// A scan's views as they are stored, for a backend that corrects them itself.
struct RawViews {
  ViewCorrection correction;
  /// Gives the stored rows that go into a view of the scan, in the type that the correction names.
  std::function<void(int64_t view, Range stored_rows, std::span<std::byte> pixels)> read;
  const MendedViews* mended = nullptr;
  const float* on_device = nullptr;  ///< The first view of the scan, if the stored ones lie on the card that computes.

  /// Comes before these rows of the scan are corrected. On all threads.
  void find_faults(Range rows) const {
    if (mended != nullptr && !rows.empty()) mended->find_faults(correction.mended_rows(rows));
  }
};

}  // namespace twinvox::ct

#pragma once

#include <vector>

#include "operation/source.h"

// It follows no one published method: a fault is what stands out from a running median along its row in most sectors of
// the scan.

namespace twinvox::ct {

/// Replaces each NaN by interpolation between the nearest numbers of its row.
void bridge_gaps(std::span<float> pixels, int64_t width);

struct FaultSearch {
  bool bad_pixels = false;
  int64_t ring_width = 0;  ///< The widest stripe to remove, in pixels; 0 for none.

  bool any() const { return bad_pixels || ring_width > 0; }
};

/// For each pixel, what it adds to every view; NaN for a dead, hot or stuck one. Reads the whole scan.
std::vector<float> find_faults(const Source& views, const FaultSearch& search);

/// Views without those faults. Each row is mended by itself, so bands of rows give the same values as whole views.
class MendedViews final : public Source {
 public:
  MendedViews(const Source& views, std::vector<float> faults) : views_(views), faults_(std::move(faults)) {}

  const Grid& grid() const override { return views_.grid(); }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override { return views_.scratch_bytes(rows); }

 private:
  const Source& views_;
  std::vector<float> faults_;
};

}  // namespace twinvox::ct

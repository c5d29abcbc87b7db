#pragma once

#include <cstdint>
#include <vector>

// The corrections of one view, in double precision and as they are defined.

namespace twinvox::reference {

struct Frame {
  int64_t columns = 0, rows = 0;
  std::vector<double> pixels;

  /// Beyond the view its edges repeat.
  double at(int64_t column, int64_t row) const;
};

/// NaN becomes the value on the straight line between the nearest numbers of its row.
Frame with_gaps_filled(const Frame& view, double if_none);
Frame without_zingers(const Frame& view, double excess);
/// Whole bins, from the pixel (first, first) on.
Frame binned(const Frame& view, int64_t first, int64_t bin);
/// Divides the spectrum of transmissions by 1 + strength × f², with f in cycles per pixel.
Frame paganin_filtered(const Frame& view, double strength);

}  // namespace twinvox::reference

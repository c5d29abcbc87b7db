#pragma once

#include <cstdint>
#include <vector>

// The corrections of one view, in double precision and as they are defined.

namespace twinvox::reference {

struct View {
  int64_t columns = 0, rows = 0;
  std::vector<double> pixels;

  /// Beyond the view its edges repeat.
  double at(int64_t column, int64_t row) const;
};

/// NaN becomes the value on the straight line between the nearest numbers of its row.
View with_gaps_filled(const View& view, double if_none);
View without_zingers(const View& view, double excess);
/// Whole bins, from the pixel (first, first) on.
View binned(const View& view, int64_t first, int64_t bin);
/// Divides the spectrum of transmissions by 1 + strength × f², with f in cycles per pixel.
View paganin_filtered(const View& view, double strength);

}  // namespace twinvox::reference

#pragma once

#include <cmath>

#include "core/host_device.h"

namespace twinvox {

/// FDK's angular and cosine weights of one view: (scale + scale_per_x · x) / sqrt(distance² + x² + y²),
/// where x and y are measured on the detector from the foot of the source.
struct CosineWeight {
  float x = 0, x_per_column = 0, x_per_row = 0;
  float y = 0, y_per_column = 0, y_per_row = 0;
  float scale = 1, scale_per_x = 0;
  float distance_squared = 1;

  TWINVOX_HOST_DEVICE float operator()(int column, int row) const {
    // Fused by hand, so that both backends round alike: the ramp filter magnifies the last bit of every pixel.
    const auto across = static_cast<float>(column), down = static_cast<float>(row);
    const float at_x = std::fma(x_per_column, across, std::fma(x_per_row, down, x));
    const float at_y = std::fma(y_per_column, across, std::fma(y_per_row, down, y));
    return std::fma(scale_per_x, at_x, scale) / std::sqrt(std::fma(at_x, at_x, std::fma(at_y, at_y, distance_squared)));
  }
};

/// How a measured row becomes the input of the ramp filter. A displaced detector's row is first widened with zeros;
/// truncation padding then mirrors `taper_length` samples beyond each end.
struct RowLayout {
  int measured_columns = 0;
  int padded_columns = 0;
  int first_measured = 0;  ///< Where the measured columns start in the widened row.
  int taper_length = 0;

  /// The input may be non-zero from this column of the widened row, for input_columns().
  TWINVOX_HOST_DEVICE int first_input() const { return taper_length > 0 ? -taper_length : first_measured; }
  TWINVOX_HOST_DEVICE int input_columns() const {
    return taper_length > 0 ? padded_columns + 2 * taper_length : measured_columns;
  }
};

/// Input sample `index` of the ramp filter; `measured(column)` gives a weighted pixel of the row.
template <typename Measured>
TWINVOX_HOST_DEVICE float filter_input(const RowLayout& row, const float* taper, int index, const Measured& measured) {
  const auto widened = [&](int column) {
    column -= row.first_measured;
    return column >= 0 && column < row.measured_columns ? measured(column) : 0.0F;
  };
  const int column = index + row.first_input(), last = row.padded_columns - 1;
  // The left side pivots on the second pixel, as RTK's does, so that padded results match.
  if (column < 0) return taper[-column - 1] * (2 * widened(1) - widened(-column));
  if (column > last) return taper[column - last - 1] * (2 * widened(last) - widened(2 * last - column));
  return widened(column);
}

}  // namespace twinvox

#pragma once

#include <cmath>

#include "core/vector.h"

// The backprojection of Feldkamp, Davis and Kress (1984), at one voxel.

namespace twinvox {

/// Takes a point to the pixel (u / w, v / w). The depth w is 1 at the isocentre, and FDK weights by 1 / w².
struct PixelMap {
  Linear u, v, w;
};

/// Slopes along y, per voxel, that count as none: they move no pixel by 1e-6.
inline constexpr double negligible_depth_slope = 1e-14, negligible_column_slope = 1e-10;

/// Whether the depth is the same all along y.
inline bool has_even_depth(const PixelMap& map) { return std::abs(map.w.slope.y) < negligible_depth_slope; }

/// Whether only v changes along y, as on a detector without tilt or roll.
inline bool is_upright(const PixelMap& map) {
  return has_even_depth(map) && std::abs(map.u.slope.y) < negligible_column_slope;
}

/// Voxels nearer to the plane of the source than this, or behind it, get nothing from the view.
inline constexpr float min_depth = 1e-3F;

/// Bilinear interpolation in an image that is zero outside, so that values fade out over one pixel. A hard edge
/// would let rounding decide which voxels see a view, and the backends would disagree.
template <typename Pixel>
TWINVOX_HOST_DEVICE float interpolate(int column, int row, float across, float down, int columns, int rows,
                                      const Pixel& pixel) {
  const auto at = [&](int c, int r) { return c >= 0 && c < columns && r >= 0 && r < rows ? pixel(c, r) : 0.0F; };
  const float upper = (1 - across) * at(column, row) + across * at(column + 1, row);
  const float lower = (1 - across) * at(column, row + 1) + across * at(column + 1, row + 1);
  return upper + down * (lower - upper);
}

}  // namespace twinvox

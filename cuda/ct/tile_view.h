#pragma once

#include <cmath>

#include "cuda/ct/fdk_pipeline.h"
#include "maths/backprojection.h"

namespace twinvox::cuda {

/// Slopes along x, y and z of a function of the distance from the centre of a tile, and its value there.
struct alignas(16) TileLinear {
  float x, y, z, centre;

  TWINVOX_HOST_DEVICE float operator()(float dx, float dy, float dz) const { return centre + x * dx + z * dz + y * dy; }
};

/// How a tile of voxels takes in one view.
enum class Sampling : unsigned char {
  none,        ///< The tile misses the detector.
  direct,      ///< Its footprint does not fit in shared memory, or it reaches the source.
  staged,      ///< Four pixels from shared memory for each voxel.
  short_runs,  ///< Slices lie so nearly one row apart that runs of four share their rows.
  long_runs,   ///< Runs of eight do.
};

/// A view as one tile sees it. Pixels are counted from one near the tile's centre, so floats are precise enough.
struct TileView {
  TileLinear u, v, w;
  int centre_column, centre_row;
  short first_column, first_row;  ///< Of the footprint, from the centre pixel. The column is 16-byte aligned.
  unsigned char quads;            ///< The footprint's width in fours.
  Sampling sampling;
  short rows;
};

/// `half` is the distance from the tile's centre to the centres of its outermost voxels.
TWINVOX_HOST_DEVICE TileView locate_tile(const PixelMap& map, const Vec3& centre, const Vec3& half,
                                         const FilteredLayout& image) {
  const auto narrowed = [&](const Linear& f) {
    return TileLinear{static_cast<float>(f.slope.x), static_cast<float>(f.slope.y), static_cast<float>(f.slope.z),
                      static_cast<float>(f(centre))};
  };
  const double magnification = 1 / fmax(map.w(centre), double{min_depth});
  const double column = floor(fmin(fmax(map.u(centre) * magnification, -1.0), 1.0 * image.columns));
  const double row = floor(fmin(fmax(map.v(centre) * magnification, -1.0), 1.0 * image.rows));
  TileView view{narrowed(map.u + -column * map.w),
                narrowed(map.v + -row * map.w),
                narrowed(map.w),
                static_cast<int>(column),
                static_cast<int>(row),
                0,
                0,
                0,
                Sampling::direct,
                0};

  float low_u = INFINITY, high_u = -INFINITY, low_v = INFINITY, high_v = -INFINITY, drift = 0;
  for (int corner = 0; corner < 8; ++corner) {
    const auto dx = static_cast<float>((corner & 1) != 0 ? half.x : -half.x);
    const auto dy = static_cast<float>((corner & 2) != 0 ? half.y : -half.y);
    const auto dz = static_cast<float>((corner & 4) != 0 ? half.z : -half.z);
    if (!(view.w(dx, dy, dz) > 2 * min_depth)) return view;
    const float zoom = 1 / view.w(dx, dy, dz), u = view.u(dx, dy, dz) * zoom, v = view.v(dx, dy, dz) * zoom;
    low_u = fminf(low_u, u), high_u = fmaxf(high_u, u);
    low_v = fminf(low_v, v), high_v = fmaxf(high_v, v);
    drift = fmaxf(drift, fabsf(view.v.y * zoom - 1));
  }
  if (high_u < static_cast<float>(-1 - view.centre_column) ||
      low_u > static_cast<float>(image.columns - view.centre_column) ||
      high_v < static_cast<float>(-1 - view.centre_row) || low_v > static_cast<float>(image.rows - view.centre_row)) {
    view.sampling = Sampling::none;
    return view;
  }
  constexpr float widest_pixels = 1000;  // So that the footprint's bounds fit in shorts.
  if (!(high_u - low_u < widest_pixels && high_v - low_v < widest_pixels)) return view;

  // The slack covers rounding, and runs read one more row at each end.
  constexpr float slack = 0.01F;
  view.sampling = drift < 1.0F / 7 - slack / 8 ? Sampling::long_runs
                  : drift < 1.0F / 3 - slack   ? Sampling::short_runs
                                               : Sampling::staged;
  const int extra_rows = view.sampling == Sampling::staged ? 0 : 1;
  const int first_column = ((view.centre_column + static_cast<int>(floorf(low_u - slack))) & ~3) - view.centre_column;
  view.first_column = static_cast<short>(first_column);
  view.quads = static_cast<unsigned char>((static_cast<int>(floorf(high_u + slack)) + 1 - first_column) / 4 + 1);
  view.first_row = static_cast<short>(static_cast<int>(floorf(low_v - slack)) - extra_rows);
  view.rows = static_cast<short>(static_cast<int>(floorf(high_v + slack)) + 2 + extra_rows - view.first_row);
  return view;
}

}  // namespace twinvox::cuda

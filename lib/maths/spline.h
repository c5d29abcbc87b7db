#pragma once

#include "maths/centred_grid.h"
#include "maths/loop_hints.h"

namespace twinvox {

/// Coefficients are stored with this many extra samples at each end of each axis, so that sampling tests no bounds.
inline constexpr int spline_padding = 2;

TWINVOX_HOST_DEVICE Int3 padded(Int3 size) {
  return {size.x + 2 * spline_padding, size.y + 2 * spline_padding, size.z + 2 * spline_padding};
}

/// The sample that stands at any index of a line that repeats, or is mirrored about its first and last samples.
TWINVOX_HOST_DEVICE int extended_index(int index, int count, bool periodic) {
  if (index >= 0 && index < count) return index;
  if (count == 1) return 0;
  const int period = periodic ? count : 2 * count - 2;
  const int phase = (index % period + period) % period;
  return phase < count ? phase : period - phase;
}

/// A symmetric filter: taps[k] weighs the samples k before and k after.
struct Taps {
  static constexpr int max_radius = 31;
  int radius = 0;
  float taps[max_radius + 1] = {1};
};

/// The weights of four neighbouring coefficients, as polynomials in the fraction: terms[power][neighbour].
struct SplineBasis {
  float terms[4][4] = {};

  TWINVOX_HOST_DEVICE float weight(int neighbour, float t) const {
    return ((terms[3][neighbour] * t + terms[2][neighbour]) * t + terms[1][neighbour]) * t + terms[0][neighbour];
  }
};

struct Interpolator {
  SplineBasis basis;
  Taps prefilter;  ///< Turns samples into coefficients.
};

inline Interpolator linear_interpolator() { return {.basis = {{{0, 1, 0, 0}, {0, -1, 1, 0}}}, .prefilter = {}}; }

/// Cubic B-splines (Unser, Aldroubi and Eden, 1993). The recursive prefilter is cut to taps, which leave 1e-6 and make
/// every sample independent work.
inline Interpolator cubic_interpolator() {
  constexpr float sixth = 1.0F / 6;
  Interpolator cubic{
      .basis = {{{sixth, 4 * sixth, sixth, 0}, {-0.5F, 0, 0.5F, 0}, {0.5F, -1, 0.5F, 0}, {-sixth, 0.5F, -0.5F, sixth}}},
      .prefilter = {.radius = 10}};
  const double root = std::sqrt(3.0);
  for (int k = 0; k <= cubic.prefilter.radius; ++k) cubic.prefilter.taps[k] = root * std::pow(root - 2, k);
  return cubic;
}

/// The first of the 4 × 4 × 4 padded coefficients around a confined index, and the index's fractions.
struct SplineCell {
  Int3 corner;
  Float3 fraction;
};

TWINVOX_HOST_DEVICE SplineCell spline_cell(Float3 index) {
  // Adding one keeps the index positive, where truncation is the floor.
  static_assert(spline_padding == 2);
  const Int3 corner{static_cast<int>(index.x + 1), static_cast<int>(index.y + 1), static_cast<int>(index.z + 1)};
  return {corner, {index.x - (corner.x - 1), index.y - (corner.y - 1), index.z - (corner.z - 1)}};
}

TWINVOX_HOST_DEVICE float sample_spline(const float* coefficients, Int3 size, const SplineBasis& basis, Float3 index) {
  const SplineCell cell = spline_cell(index);
  const Int3 stored = padded(size);
  const float* corner = coefficients + offset_of(cell.corner, stored);
  float sum = 0;
  for (int z = 0; z < 4; ++z) {
    float plane = 0;
    for (int y = 0; y < 4; ++y) {
      const float* row = corner + offset_of({0, y, z}, stored);
      float line = 0;
      for (int x = 0; x < 4; ++x) line += basis.weight(x, cell.fraction.x) * row[x];
      plane += basis.weight(y, cell.fraction.y) * line;
    }
    sum += basis.weight(z, cell.fraction.z) * plane;
  }
  return sum;
}

struct SplineSample {
  float value = 0;
  Float3 gradient;  ///< Per voxel.
};

/// As sample_spline(). The innermost loops run along x, where a processor takes all four at once.
TWINVOX_HOST_DEVICE SplineSample sample_with_gradient(const float* coefficients, Int3 size, const SplineBasis& basis,
                                                      Float3 index) {
  const SplineCell cell = spline_cell(index);
  const Int3 stored = padded(size);
  const float fractions[3] = {cell.fraction.x, cell.fraction.y, cell.fraction.z};
  float weights[3][4], slopes[3][4];
  TWINVOX_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const float t = fractions[axis];
    TWINVOX_KEEP_LOOP
    for (int k = 0; k < 4; ++k) {
      weights[axis][k] = basis.weight(k, t);
      slopes[axis][k] = (3 * t * basis.terms[3][k] + 2 * basis.terms[2][k]) * t + basis.terms[1][k];
    }
  }
  const float* corner = coefficients + offset_of(cell.corner, stored);
  float value[4], along_x[4], along_y[4], along_z[4];
  TWINVOX_KEEP_LOOP
  for (int x = 0; x < 4; ++x) {
    float sum = 0, sum_y = 0, sum_z = 0;
    TWINVOX_UNROLL
    for (int z = 0; z < 4; ++z) {
      float line = 0, line_y = 0;
      TWINVOX_UNROLL
      for (int y = 0; y < 4; ++y) {
        const float coefficient = corner[offset_of({x, y, z}, stored)];
        line += weights[1][y] * coefficient;
        line_y += slopes[1][y] * coefficient;
      }
      sum += weights[2][z] * line;
      sum_y += weights[2][z] * line_y;
      sum_z += slopes[2][z] * line;
    }
    value[x] = weights[0][x] * sum;
    along_x[x] = slopes[0][x] * sum;
    along_y[x] = weights[0][x] * sum_y;
    along_z[x] = weights[0][x] * sum_z;
  }
  const auto total = [](const float* four) { return (four[0] + four[2]) + (four[1] + four[3]); };
  return {total(value), {total(along_x), total(along_y), total(along_z)}};
}

/// Trilinear interpolation of plain samples, constant beyond the outermost.
TWINVOX_HOST_DEVICE float sample_linear(const float* samples, Int3 size, Float3 index) {
  const Float3 at{clamped(index.x, 0.0F, size.x - 1.0F), clamped(index.y, 0.0F, size.y - 1.0F),
                  clamped(index.z, 0.0F, size.z - 1.0F)};
  const Int3 low{static_cast<int>(at.x), static_cast<int>(at.y), static_cast<int>(at.z)};
  const float* corner = samples + offset_of(low, size);
  const std::int64_t dx = low.x + 1 < size.x ? 1 : 0;
  const std::int64_t dy = low.y + 1 < size.y ? stride_of(1, size) : 0;
  const std::int64_t dz = low.z + 1 < size.z ? stride_of(2, size) : 0;
  const auto blend = [](float a, float b, float t) { return a + t * (b - a); };
  const auto line = [&](std::int64_t row) { return blend(corner[row], corner[row + dx], at.x - low.x); };
  return blend(blend(line(0), line(dy), at.y - low.y), blend(line(dz), line(dz + dy), at.y - low.y), at.z - low.z);
}

template <typename Point>
struct Blended {
  decltype(Point::x) value;
  Point slope;
};

/// Trilinear interpolation within one cell, with its gradient. `corner` takes three indices, which are 0 or 1.
template <typename Point, typename Corner>
TWINVOX_HOST_DEVICE Blended<Point> blend_corners(Point t, Corner corner) {
  const auto x00 = corner(1, 0, 0) - corner(0, 0, 0), x10 = corner(1, 1, 0) - corner(0, 1, 0),
             x01 = corner(1, 0, 1) - corner(0, 0, 1), x11 = corner(1, 1, 1) - corner(0, 1, 1);
  const auto v00 = corner(0, 0, 0) + t.x * x00, v01 = corner(0, 0, 1) + t.x * x01;
  const auto y0 = corner(0, 1, 0) + t.x * x10 - v00, y1 = corner(0, 1, 1) + t.x * x11 - v01;
  const auto v0 = v00 + t.y * y0, z = v01 + t.y * y1 - v0;
  const auto x0 = x00 + t.y * (x10 - x00), x1 = x01 + t.y * (x11 - x01);
  return {v0 + t.z * z, {x0 + t.z * (x1 - x0), y0 + t.z * (y1 - y0), z}};
}

}  // namespace twinvox

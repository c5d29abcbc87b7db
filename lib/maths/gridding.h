#pragma once

#include "maths/backprojection.h"
#include "maths/fft.h"

// The backprojection of a parallel beam by gridding (O'Sullivan 1985). A filtered row's spectrum lies on a line through
// the origin of the slice's spectrum. A small kernel spreads its samples onto a grid, whose transform is the slice
// times that of the kernel. Two slices go through as the real and imaginary parts of one.

namespace twinvox {

/// The Kaiser-Bessel window, less its value at the ends, so that rounding cannot decide which cells get a sample.
struct GriddingKernel {
  static constexpr int width = 5, order = 12;
  static constexpr float radius = width / 2.0F;

  /// Of the Bessel function's series in 1 − (distance / radius)², from the first power up.
  float terms[order] = {};

  /// For distances within the radius, in cells.
  template <typename T>
  TWINVOX_HOST_DEVICE T operator()(const T& distance) const {
    const T inside = 1 - distance * distance * (1 / (radius * radius));
    T sum = inside * terms[order - 1] + terms[order - 2];
    TWINVOX_UNROLL
    for (int power = order - 3; power >= 0; --power) sum = sum * inside + terms[power];
    return sum * inside;
  }
};

/// Sample k of a view's spectrum lies at k times this step on the grid, which is periodic. Neither part is zero.
struct alignas(16) SpectrumLine {
  float x, z;
  float inverse_x, inverse_z;
};

/// Some samples of a line, with both ends included.
struct SampleRun {
  float first, last;

  /// Keeps those that reach the cells from `low` to `high` along one axis.
  TWINVOX_HOST_DEVICE SampleRun reaching(float low, float high, float inverse_step) const {
    const float from = (low - GriddingKernel::radius) * inverse_step,
                to = (high + GriddingKernel::radius) * inverse_step;
    const float least = std::ceil(from < to ? from : to), most = std::floor(from < to ? to : from);
    return {least > first ? least : first, most < last ? most : last};
  }
  TWINVOX_HOST_DEVICE bool empty() const { return first > last; }
};

/// The order in which to work on the parts of a grid. Both its ends hold low frequencies, where the lines crowd.
TWINVOX_HOST_DEVICE int from_both_ends(int turn, int parts) { return turn % 2 == 0 ? turn / 2 : parts - 1 - turn / 2; }

/// How many columns a slice's shadow reaches from its middle voxel, size / 2, to the `side` that is −1 or 1.
TWINVOX_HOST_DEVICE double shadow_end(const PixelMap& map, int size_x, int size_z, double side) {
  const auto along = [side](double slope, int size) {
    return slope * (slope * side > 0 ? (size - 1) / 2 : -(size / 2));
  };
  return along(map.u.slope.x, size_x) + along(map.u.slope.z, size_z);
}

/// How far a slice's trace on a rolled detector climbs from one column to the next.
TWINVOX_HOST_DEVICE double rows_per_column(const PixelMap& map) {
  const Vec3 &u = map.u.slope, &v = map.v.slope;
  return (u.x * v.x + u.z * v.z) / (u.x * u.x + u.z * u.z);
}

/// Where one slice crosses a filtered view.
struct SliceTrace {
  double centre;  ///< The column of the slice's middle voxel.
  int row;        ///< The row before that voxel.
  float fraction, climb, column, least, most;

  SliceTrace() = default;
  TWINVOX_HOST_DEVICE SliceTrace(const PixelMap& map, int size_x, int size_z, int slice) {
    const int middle_x = size_x / 2, middle_z = size_z / 2;
    const Vec3 middle{static_cast<double>(middle_x), static_cast<double>(slice), static_cast<double>(middle_z)};
    const double height = map.v(middle);
    centre = map.u(middle);
    row = static_cast<int>(std::floor(height + 1e-9));  // Rounding must not put a slice just short of its row.
    fraction = static_cast<float>(height - row);
    climb = static_cast<float>(rows_per_column(map));
    column = static_cast<float>(centre);
    least = static_cast<float>(shadow_end(map, size_x, size_z, -1) - 2);
    most = static_cast<float>(shadow_end(map, size_x, size_z, 1) + 2);
  }

  /// How far past `row` the trace lies. Beyond the slice's shadow it runs level, to stay in the rows of its slab.
  TWINVOX_HOST_DEVICE float past_row(int at_column) const {
    const float across = static_cast<float>(at_column) - column;
    return fraction + climb * (across < least ? least : across > most ? most : across);
  }

  /// Interpolates in one column, which is zero outside its `rows`.
  template <typename Pixel>
  TWINVOX_HOST_DEVICE float sample(int at_column, int rows, const Pixel& pixel) const {
    const float past = past_row(at_column), whole = std::floor(past);
    const int upper = row + static_cast<int>(whole);
    const auto at = [&](int index) { return index >= 0 && index < rows ? pixel(index) : 0.0F; };
    const float before = at(upper);
    return before + (past - whole) * (at(upper + 1) - before);
  }
};

/// Takes frequencies k and −k of two real rows that were transformed as one, and multiplies each row's spectrum by
/// twice its own factor for k.
template <typename T>
TWINVOX_HOST_DEVICE void scale_each_row(Complex<T>& positive, Complex<T>& negative, const Complex<T>& first_factor,
                                        const Complex<T>& second_factor) {
  const Complex<T> first = times(Complex<T>{positive.re + negative.re, positive.im - negative.im}, first_factor);
  const Complex<T> second = times(Complex<T>{positive.im + negative.im, negative.re - positive.re}, second_factor);
  positive = {first.re - second.im, first.im + second.re};
  negative = {first.re + second.im, second.re - first.im};
}

}  // namespace twinvox

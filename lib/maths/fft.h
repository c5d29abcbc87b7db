#pragma once

#include "core/host_device.h"

// Fourier transforms and circular convolution of a power-of-two length, in place. The forward passes leave the spectrum
// in bit-reversed order and the inverse passes undo that, so nothing is ever permuted. Neither divides by the length.
// `points` is indexed like an array of Complex<T>, where T is a number, or a vector of rows.
// The passes are those of Cooley and Tukey (1965).

namespace twinvox {

template <typename T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;
};

template <typename T>
TWINVOX_HOST_DEVICE Complex<T> operator+(const Complex<T>& a, const Complex<T>& b) {
  return {a.re + b.re, a.im + b.im};
}
template <typename T>
TWINVOX_HOST_DEVICE Complex<T> operator-(const Complex<T>& a, const Complex<T>& b) {
  return {a.re - b.re, a.im - b.im};
}
template <typename T, typename Scalar>
TWINVOX_HOST_DEVICE Complex<T> times(const Complex<T>& a, const Complex<Scalar>& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <typename T, typename Scalar>
TWINVOX_HOST_DEVICE Complex<T> times_conjugate(const Complex<T>& a, const Complex<Scalar>& b) {
  return {a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
}

/// w, w² and w³ for one butterfly. A table holds those of the pass with quarter q at q to 2q − 1.
template <typename Scalar>
struct Twiddles {
  Complex<Scalar> once, twice, thrice;
};

/// Where butterfly `index` of a pass finds the first of its four points, which lie `quarter` apart.
TWINVOX_HOST_DEVICE int butterfly_start(int index, int quarter) { return 4 * index - 3 * (index & (quarter - 1)); }

template <typename Points, typename Scalar>
TWINVOX_HOST_DEVICE void forward_butterfly(Points points, int index, int quarter, const Twiddles<Scalar>* table) {
  const int at = butterfly_start(index, quarter);
  const int second = at + quarter, third = second + quarter, fourth = third + quarter;
  const Twiddles<Scalar> w = table[quarter + (index & (quarter - 1))];
  const auto even_sum = points[at] + points[third], even_difference = points[at] - points[third];
  const auto odd_sum = points[second] + points[fourth], odd_difference = points[second] - points[fourth];
  const decltype(odd_sum) rotated{odd_difference.im, -odd_difference.re};
  points[at] = even_sum + odd_sum;
  points[second] = times(even_sum - odd_sum, w.twice);
  points[third] = times(even_difference + rotated, w.once);
  points[fourth] = times(even_difference - rotated, w.thrice);
}

template <typename Points, typename Scalar>
TWINVOX_HOST_DEVICE void inverse_butterfly(Points points, int index, int quarter, const Twiddles<Scalar>* table) {
  const int at = butterfly_start(index, quarter);
  const int second = at + quarter, third = second + quarter, fourth = third + quarter;
  const Twiddles<Scalar> w = table[quarter + (index & (quarter - 1))];
  const auto a = points[at], b = times_conjugate(points[second], w.twice);
  const auto c = times_conjugate(points[third], w.once), d = times_conjugate(points[fourth], w.thrice);
  const decltype(a) rotated{d.im - c.im, c.re - d.re};
  points[at] = (a + b) + (c + d);
  points[second] = (a - b) + rotated;
  points[third] = (a + b) - (c + d);
  points[fourth] = (a - b) - rotated;
}

/// Whether radix-4 passes leave a last pass of radix 2.
TWINVOX_HOST_DEVICE bool has_pair_pass(int length) { return (length & 0x55555555) == 0; }

/// That pass, which is the same forwards and backwards.
template <typename Points>
TWINVOX_HOST_DEVICE void pair_butterfly(Points points, int index) {
  const int at = 2 * index;
  const auto a = points[at], b = points[at + 1];
  points[at] = a + b;
  points[at + 1] = a - b;
}

/// Where the forward passes leave a frequency, which may be negative. From a place it gives the frequency, modulo the
/// length, which must be at least 2.
TWINVOX_HOST_DEVICE int bit_reversed(int index, int length) {
  auto bits = static_cast<unsigned>(index);
#ifdef __CUDA_ARCH__
  return static_cast<int>(__brev(bits) >> (__clz(length) + 1));
#else
  bits = (bits & 0x55555555U) << 1 | (bits >> 1 & 0x55555555U);
  bits = (bits & 0x33333333U) << 2 | (bits >> 2 & 0x33333333U);
  bits = (bits & 0x0F0F0F0FU) << 4 | (bits >> 4 & 0x0F0F0F0FU);
  return static_cast<int>(__builtin_bswap32(bits) >> (__builtin_clz(length) + 1));
#endif
}

/// Multiplies points 2·index and 2·index + 1 by the spectrum, within the radix-2 passes if there are any.
template <typename T>
TWINVOX_HOST_DEVICE void multiply_pair(Complex<T>* points, int index, int length, const Complex<float>* spectrum) {
  const int at = 2 * index;
  const Complex<T> a = points[at], b = points[at + 1];
  if (has_pair_pass(length)) {
    const Complex<T> sum = times(a + b, spectrum[at]), difference = times(a - b, spectrum[at + 1]);
    points[at] = sum + difference;
    points[at + 1] = sum - difference;
  } else {
    points[at] = times(a, spectrum[at]);
    points[at + 1] = times(b, spectrum[at + 1]);
  }
}

}  // namespace twinvox

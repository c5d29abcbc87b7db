// Highway includes this once for each instruction set.
#if defined(TWINVOX_CPU_FFT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_FFT_INL_H
#undef TWINVOX_CPU_FFT_INL_H
#else
#define TWINVOX_CPU_FFT_INL_H
#endif

#include <hwy/highway.h>

#include "simd/fft.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

using Lanes = float __attribute__((vector_size(sizeof(float) * fft_lanes)));

/// The radix-4 passes over points first to first + count − 1. Finishing each quarter before the next keeps it in the
/// cache. `between(first, count)` works on a part of the spectrum, after its forward passes and before its inverse
/// ones.
template <bool Forward, bool Inverse, typename Between>
void fft_passes(Complex<Lanes>* points, int first, int count, const Twiddles<float>* twiddles, const Between& between) {
  constexpr int cached_points = 256;
  const int begin = first / 4, end = (first + count) / 4;
  const int last_quarter = count > cached_points ? count / 4 : has_pair_pass(count) ? 2 : 1;
  for (int quarter = count / 4; Forward && quarter >= last_quarter; quarter /= 4) {
    for (int index = begin; index < end; ++index) forward_butterfly(points, index, quarter, twiddles);
  }
  if (count > cached_points) {
    for (int part = 0; part < 4; ++part)
      fft_passes<Forward, Inverse>(points, first + part * (count / 4), count / 4, twiddles, between);
  } else {
    between(first, count);
  }
  for (int quarter = last_quarter; Inverse && quarter <= count / 4; quarter *= 4) {
    for (int index = begin; index < end; ++index) inverse_butterfly(points, index, quarter, twiddles);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

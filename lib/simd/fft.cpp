#include "simd/fft.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/fft.cpp"
#include <hwy/foreach_target.h>

#include "simd/fft_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

void transform_lanes(float* floats, int length, const Twiddles<float>* twiddles, bool forward) {
  auto* points = reinterpret_cast<Complex<Lanes>*>(floats);
  const auto pair_pass = [points](int first, int count) {
    if (!has_pair_pass(count)) return;
    for (int index = first / 2; index < (first + count) / 2; ++index) pair_butterfly(points, index);
  };
  if (forward) {
    fft_passes<true, false>(points, 0, length, twiddles, pair_pass);
  } else {
    fft_passes<false, true>(points, 0, length, twiddles, pair_pass);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(transform_lanes);

void forward_fft(float* points, int length, const Twiddles<float>* twiddles) {
  HWY_DYNAMIC_DISPATCH(transform_lanes)(points, length, twiddles, true);
}

void inverse_fft(float* points, int length, const Twiddles<float>* twiddles) {
  HWY_DYNAMIC_DISPATCH(transform_lanes)(points, length, twiddles, false);
}

}  // namespace twinvox::cpu
#endif

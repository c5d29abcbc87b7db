#pragma once

#include "maths/fft.h"

namespace twinvox::cpu {

/// How many transforms run side by side. A point is that many real parts, and then as many imaginary ones.
inline constexpr int fft_lanes = 8;

/// Transforms `length` points in place on the calling thread, and leaves each frequency at its bit_reversed() place.
/// The points must be aligned to 64 bytes. The twiddles are those of twiddle_table(length).
void forward_fft(float* points, int length, const Twiddles<float>* twiddles);
/// Undoes that, but for a factor of `length`.
void inverse_fft(float* points, int length, const Twiddles<float>* twiddles);

}  // namespace twinvox::cpu

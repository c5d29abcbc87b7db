#pragma once

#include <span>

#include "maths/view_correction.h"

// The loops of the corrections that every pixel of a scan goes through. Each runs on the calling thread.

namespace twinvox::cpu {

/// Turns counts into transmissions. The images start at the first count's pixel.
void divide_by_flats(const Exposure& exposure, const float* dark, const float* one_flat, const float* other_flat,
                     std::span<float> counts);
/// The outermost columns repeat.
void remove_zingers(const float* above, const float* row, const float* below, float excess, std::span<float> out);
void take_logarithm(const Logarithm& logarithm, std::span<float> values);
/// The way back, to transmissions.
void take_exponential(std::span<float> values);
/// Does nothing without coefficients.
void apply_polynomial(std::span<const double> coefficients, std::span<float> values);

void add_sums_and_squares(std::span<const float> values, double* sums, double* squares);
/// Sorts each column of some rows that follow one another in memory.
void sort_columns(std::int64_t rows, std::int64_t columns, float* values);

}  // namespace twinvox::cpu

#include "simd/row_correction.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/row_correction.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After the two above.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void divide_loop(Exposure exposure, const float* dark, const float* one, const float* other, int64_t count,
                 float* HWY_RESTRICT values) {
  for (int64_t at = 0; at < count; ++at) values[at] = exposure.transmission(values[at], dark[at], one[at], other[at]);
}

void zinger_loop(const float* above, const float* row, const float* below, float excess, int width,
                 float* HWY_RESTRICT out) {
  for (int x = 1; x < width - 1; ++x) out[x] = without_zinger(above, row, below, x - 1, x, x + 1, excess);
  for (const int x : {0, width - 1})
    out[x] = without_zinger(above, row, below, std::max(x - 1, 0), x, std::min(x + 1, width - 1), excess);
}

// A value's result must not depend on its place, so the last few go through the same vector code.
template <bool is_logarithm>
HWY_INLINE void map_values(int64_t count, float* values) {
  const hn::ScalableTag<float> lanes;
  const auto width = static_cast<int64_t>(hn::Lanes(lanes));
  HWY_ALIGN float rest[HWY_MAX_BYTES / sizeof(float)] = {};
  const int64_t whole = count / width * width;
  std::copy(values + whole, values + count, rest);
  for (int64_t at = 0; at < count; at += width) {
    float* place = at < whole ? values + at : rest;
    const auto given = hn::LoadU(lanes, place);
    hn::StoreU(is_logarithm ? hn::Zero(lanes) - hn::Log(lanes, given) : hn::Exp(lanes, hn::Neg(given)), lanes, place);
  }
  std::copy_n(rest, count - whole, values + whole);
}

void logarithm_loop(Logarithm logarithm, int64_t count, float* values) {
  constexpr int64_t cached = 2048;
  for (int64_t start = 0; start < count; start += cached) {
    const int64_t end = std::min(count, start + cached);
    for (int64_t at = start; at < end; ++at) values[at] = logarithm.transmission(values[at]);
    map_values<true>(end - start, values + start);
  }
}

void exponential_loop(int64_t count, float* values) { map_values<false>(count, values); }

void sums_loop(const float* values, int64_t count, double* HWY_RESTRICT sums, double* HWY_RESTRICT squares) {
  for (int64_t at = 0; at < count; ++at) {
    const double value = values[at];
    sums[at] += value;
    squares[at] += value * value;
  }
}

HWY_INLINE void order_rows(int64_t columns, float* HWY_RESTRICT lower, float* HWY_RESTRICT upper) {
  for (int64_t x = 0; x < columns; ++x) {
    const float one = lower[x], other = upper[x];
    lower[x] = one < other ? one : other;
    upper[x] = other < one ? one : other;
  }
}

// Batcher's merge exchange, whose comparisons are the same for every column.
void sort_loop(int64_t rows, int64_t columns, float* values) {
  const auto top = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)) / 2);
  for (int64_t bit = top; bit > 0; bit /= 2) {
    for (int64_t span = top, distance = bit, wanted = 0; span >= bit; distance = span - bit, span /= 2, wanted = bit) {
      for (int64_t row = 0; row + distance < rows; ++row)
        if ((row & bit) == wanted) order_rows(columns, values + row * columns, values + (row + distance) * columns);
    }
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(divide_loop);
HWY_EXPORT(zinger_loop);
HWY_EXPORT(logarithm_loop);
HWY_EXPORT(exponential_loop);
HWY_EXPORT(sums_loop);
HWY_EXPORT(sort_loop);

void divide_by_flats(const Exposure& exposure, const float* dark, const float* one_flat, const float* other_flat,
                     std::span<float> counts) {
  HWY_DYNAMIC_DISPATCH(divide_loop)(exposure, dark, one_flat, other_flat, std::ssize(counts), counts.data());
}

void remove_zingers(const float* above, const float* row, const float* below, float excess, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(zinger_loop)(above, row, below, excess, static_cast<int>(out.size()), out.data());
}

void take_logarithm(const Logarithm& logarithm, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(logarithm_loop)(logarithm, std::ssize(values), values.data());
}

void take_exponential(std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(exponential_loop)(std::ssize(values), values.data());
}

void apply_polynomial(std::span<const double> coefficients, std::span<float> values) {
  if (coefficients.empty()) return;
  for (float& value : values) value = polynomial_of(value, coefficients.data(), static_cast<int>(coefficients.size()));
}

void add_sums_and_squares(std::span<const float> values, double* sums, double* squares) {
  HWY_DYNAMIC_DISPATCH(sums_loop)(values.data(), std::ssize(values), sums, squares);
}

void sort_columns(int64_t rows, int64_t columns, float* values) {
  HWY_DYNAMIC_DISPATCH(sort_loop)(rows, columns, values);
}

}  // namespace twinvox::cpu
#endif

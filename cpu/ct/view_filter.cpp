#include "cpu/ct/fdk_pipeline.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/view_filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int group = ColumnLayout::row_group;

// One point of the transform is one column of a group of rows: half as real parts, half as imaginary ones.
// The filter is real, so they do not mix, and the result is already in the backprojector's layout.
using Rows = float __attribute__((vector_size(sizeof(float) * group / 2)));

void apply_weights(const CosineWeight cosine, const float* HWY_RESTRICT column_weights, int columns, Range rows,
                   float* HWY_RESTRICT pixels) {
  for (auto row = static_cast<int>(rows.begin); row < rows.end; ++row, pixels += columns) {
    for (int column = 0; column < columns; ++column) pixels[column] *= column_weights[column] * cosine(column, row);
  }
}

void smooth_row(const ViewFilter& filter, Range measured, int64_t row, const float* HWY_RESTRICT pixels,
                float* HWY_RESTRICT smoothed) {
  const int columns = filter.row.measured_columns;
  const Range sources = intersection(measured, {row - filter.vertical_reach(), row + filter.vertical_reach() + 1});
  std::fill_n(smoothed, columns, 0.0F);
  for (int64_t source = sources.begin; source < sources.end; ++source) {
    const float tap = filter.vertical_taps[std::abs(source - row)];
    const float* line = pixels + (source - measured.begin) * columns;
    for (int column = 0; column < columns; ++column) smoothed[column] += tap * line[column];
  }
}

void interleave_rows(const ViewFilter& filter, const float* HWY_RESTRICT rows, int count, float* HWY_RESTRICT points) {
  const RowLayout layout = filter.row;
  const int64_t columns = layout.measured_columns;
  if (count == group && layout.taper_length == 0) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int row = 0; row < group; ++row) points[column * group + row] = rows[row * columns + column];
    }
    std::fill(points + columns * group, points + int64_t{filter.length()} * group, 0.0F);
    return;
  }
  std::fill_n(points, int64_t{filter.length()} * group, 0.0F);
  for (int index = 0; index < layout.input_columns(); ++index) {
    for (int row = 0; row < count; ++row) {
      points[int64_t{index} * group + row] =
          filter_input(layout, filter.taper.data(), index, [&](int column) { return rows[row * columns + column]; });
    }
  }
}

/// Convolves points first to first + count − 1. Finishing each quarter before the next keeps it in the cache.
void convolve(const ViewFilter& filter, Complex<Rows>* points, int first, int count) {
  constexpr int cached_points = 256;
  const Twiddles<float>* twiddles = filter.twiddles.data();
  const int begin = first / 4, end = (first + count) / 4;
  const int last_quarter = count > cached_points ? count / 4 : has_pair_pass(count) ? 2 : 1;
  for (int quarter = count / 4; quarter >= last_quarter; quarter /= 4) {
    for (int index = begin; index < end; ++index) forward_butterfly(points, index, quarter, twiddles);
  }
  if (count > cached_points) {
    for (int part = 0; part < 4; ++part) convolve(filter, points, first + part * (count / 4), count / 4);
  } else {
    const Complex<float>* spectrum = filter.spectrum.data();
    for (int index = 2 * begin; index < 2 * end; ++index) multiply_pair(points, index, count, spectrum);
  }
  for (int quarter = last_quarter; quarter <= count / 4; quarter *= 4) {
    for (int index = begin; index < end; ++index) inverse_butterfly(points, index, quarter, twiddles);
  }
}

}  // namespace

void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const ColumnLayout& layout, float* filtered) {
  const int64_t columns = filter.row.measured_columns;
  float* pixels = staged + columns;
  float* smoothed = scratch + int64_t{filter.length()} * group;
  apply_weights(cosine, staged, filter.row.measured_columns, slab.measured_rows, pixels);
  for (const Range rows : split(slab.filtered_rows, group)) {
    const float* input = pixels + (rows.begin - slab.measured_rows.begin) * columns;
    if (filter.vertical_reach() > 0 || filter.vertical_taps[0] != 1) {
      for (int64_t row = 0; row < rows.size(); ++row) {
        smooth_row(filter, slab.measured_rows, rows.begin + row, pixels, smoothed + row * columns);
      }
      input = smoothed;
    }
    interleave_rows(filter, input, static_cast<int>(rows.size()), scratch);
    auto* points = reinterpret_cast<Complex<Rows>*>(scratch);
    for (int index = filter.row.input_columns(); index > 0; --index) points[index] = points[index] - points[index - 1];
    convolve(filter, points, 0, filter.length());
    float* target = filtered + (rows.begin - slab.filtered_rows.begin);
    for (int64_t column = 0; column < layout.columns; ++column) {
      std::memcpy(target + column * layout.pitch, scratch + column * group, sizeof(float) * group);
    }
  }
  for (int64_t column = 0; column < layout.columns; ++column) {
    std::fill_n(filtered + column * layout.pitch + slab.filtered_rows.size(), 2, 0.0F);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(filter_view);

void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const ColumnLayout& layout, float* filtered) {
  HWY_DYNAMIC_DISPATCH(filter_view)(filter, slab, cosine, staged, scratch, layout, filtered);
}

}  // namespace twinvox::cpu
#endif

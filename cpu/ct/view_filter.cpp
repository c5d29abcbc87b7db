#include "cpu/ct/fdk_pipeline.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/view_filter.cpp"
#include <hwy/foreach_target.h>

#include "simd/fft_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int group = ColumnLayout::row_group;

// One point of the transform is one column of a group of rows: half as real parts, half as imaginary ones.
// The filter is real, so they do not mix, and the result is already in the backprojector's layout.
static_assert(group == 2 * fft_lanes);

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

void convolve(const ViewFilter& filter, Complex<Lanes>* points) {
  const auto multiply = [&](int first, int count) {
    const Complex<float>* spectrum = filter.spectrum.data();
    for (int index = first / 2; index < (first + count) / 2; ++index) multiply_pair(points, index, count, spectrum);
  };
  fft_passes<true, true>(points, 0, filter.length(), filter.twiddles.data(), multiply);
}

/// Calls `store` with each group of rows, counted from the first filtered one, while `scratch` holds its columns.
template <typename Store>
HWY_INLINE void filter_groups(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged,
                              float* scratch, const Store& store) {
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
    auto* points = reinterpret_cast<Complex<Lanes>*>(scratch);
    for (int index = filter.row.input_columns(); index > 0; --index) points[index] = points[index] - points[index - 1];
    convolve(filter, points);
    store(Range{rows.begin - slab.filtered_rows.begin, rows.end - slab.filtered_rows.begin});
  }
}

}  // namespace

void filter_view_by_rows(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged,
                         float* scratch, const ColumnLayout& layout, float* filtered) {
  const RowByRow by_rows(layout);
  std::fill_n(filtered, (slab.filtered_rows.size() + 3) * by_rows.pitch + 1, 0.0F);
  filter_groups(filter, slab, cosine, staged, scratch, [&](Range rows) HWY_ATTR {
    for (int64_t row = 0; row < rows.size(); ++row) {
      float* target = filtered + by_rows.origin() + (rows.begin + row) * by_rows.pitch;
      for (int64_t column = 0; column < layout.columns; ++column) target[column] = scratch[column * group + row];
    }
  });
}

void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const ColumnLayout& layout, float* filtered) {
  filter_groups(filter, slab, cosine, staged, scratch, [&](Range rows) HWY_ATTR {
    for (int64_t column = 0; column < layout.columns; ++column) {
      std::memcpy(filtered + rows.begin + column * layout.pitch, scratch + column * group, sizeof(float) * group);
    }
  });
  for (int64_t column = 0; column < layout.columns; ++column) {
    std::fill_n(filtered + column * layout.pitch + slab.filtered_rows.size(), 2, 0.0F);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(filter_view);
HWY_EXPORT(filter_view_by_rows);

void filter_view_by_rows(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged,
                         float* scratch, const ColumnLayout& layout, float* filtered) {
  HWY_DYNAMIC_DISPATCH(filter_view_by_rows)(filter, slab, cosine, staged, scratch, layout, filtered);
}

void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const ColumnLayout& layout, float* filtered) {
  HWY_DYNAMIC_DISPATCH(filter_view)(filter, slab, cosine, staged, scratch, layout, filtered);
}

}  // namespace twinvox::cpu
#endif

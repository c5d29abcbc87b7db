#include "cpu/convolve.h"

#include <algorithm>

#include "core/parallel.h"
#include "core/range.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolve.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <int vectors, typename Lanes>
HWY_INLINE void blend_at(Lanes lanes, const float* const* lines, const Taps& filter, int64_t at, float* out) {
  const auto width = static_cast<int64_t>(hn::Lanes(lanes));
  hn::Vec<Lanes> sums[vectors];
  for (int v = 0; v < vectors; ++v)
    sums[v] = hn::Set(lanes, filter.taps[0]) * hn::LoadU(lanes, *lines + at + v * width);
  for (int k = 1; k <= filter.radius; ++k) {
    for (int v = 0; v < vectors; ++v) {
      const auto pair = hn::LoadU(lanes, lines[-k] + at + v * width) + hn::LoadU(lanes, lines[k] + at + v * width);
      sums[v] = hn::MulAdd(hn::Set(lanes, filter.taps[k]), pair, sums[v]);
    }
  }
  for (int v = 0; v < vectors; ++v) hn::StoreU(sums[v], lanes, out + at + v * width);
}

/// Weighs lines[-radius] to lines[radius].
void blend_lines(const float* const* lines, const Taps& filter, int64_t count, float* out) {
  const hn::ScalableTag<float> lanes;
  const auto width = static_cast<int64_t>(hn::Lanes(lanes));
  if (count < 4 * width) {
    for (int64_t at = 0; at < count; ++at) blend_at<1>(hn::CappedTag<float, 1>(), lines, filter, at, out);
    return;
  }
  // The last group overlaps the one before it.
  for (int64_t at = 0; at < count; at += 4 * width) {
    blend_at<4>(lanes, lines, filter, std::min(at, count - 4 * width), out);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {
namespace {

HWY_EXPORT(blend_lines);

/// `line_at` gives the line at an offset from the centre of the filter.
template <typename LineAt>
void blend(const Taps& filter, int64_t count, float* out, LineAt line_at) {
  std::array<const float*, 2 * Taps::max_radius + 1> lines;
  for (int k = -filter.radius; k <= filter.radius; ++k) lines[filter.radius + k] = line_at(k);
  HWY_DYNAMIC_DISPATCH(blend_lines)(&lines[filter.radius], filter, count, out);
}

}  // namespace

void convolve(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis, int padding,
              std::vector<float>& scratch, float* out) {
  const Int3 grown{size.x + 2 * padding, size.y + 2 * padding, size.z + 2 * padding};
  const int64_t plane = stride_of(2, grown);
  const auto source = [&](int axis, int index) { return extended_index(index, size[axis], axis == periodic_axis); };
  scratch.resize(plane * size.z);

  // Rows that lie end to end, each with its margins, are filtered as one long line.
  const int margin = padding + filters[0].radius;
  const int64_t pitch = size.x + 2 * margin;
  const int row_margin = padding + filters[1].radius;
  parallel_for(size.z, [&](int64_t z) {
    thread_local std::vector<float> rows, blended;
    rows.resize(pitch * (size.y + 2 * row_margin));
    blended.resize(rows.size());
    for (int y = 0; y < size.y; ++y) {
      const float* row = in + (z * size.y + y) * size.x;
      float* extended = &rows[y * pitch + margin];
      std::copy_n(row, size.x, extended);
      for (int k = 1; k <= margin; ++k) {
        extended[-k] = row[source(0, -k)];
        extended[size.x - 1 + k] = row[source(0, size.x - 1 + k)];
      }
    }
    float* first_row = &blended[row_margin * pitch];
    blend(filters[0], pitch * (size.y - 1) + grown.x, first_row, [&](int k) { return &rows[filters[0].radius + k]; });
    for (int k = 1; k <= row_margin; ++k) {
      for (const int y : {-k, size.y - 1 + k}) {
        std::copy_n(first_row + source(1, y) * pitch, grown.x, first_row + y * pitch);
      }
    }
    blend(filters[1], pitch * (grown.y - 1) + grown.x, rows.data(),
          [&](int k) { return first_row + (k - padding) * pitch; });
    for (int64_t y = 0; y < grown.y; ++y) std::copy_n(&rows[y * pitch], grown.x, &scratch[z * plane + y * grown.x]);
  });
  parallel_for(grown.z, [&](int64_t z) {
    blend(filters[2], plane, out + z * plane,
          [&](int k) { return &scratch[source(2, static_cast<int>(z) - padding + k) * plane]; });
  });
}

}  // namespace twinvox::cpu
#endif

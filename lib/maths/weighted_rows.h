#pragma once

#include <cstdint>
#include <cstring>

#include "maths/centred_grid.h"

// Samples a view, and the weights of its rows, at evenly spaced places along a column.

namespace twinvox {

/// A line `across` the way from one column to the next.
struct WeightedRows {
  /// So many zeros precede and follow the rows of all three arrays.
  static constexpr int margin = 18;

  const float *left, *right, *weights;
  float across;
  int rows;

  /// By linear interpolation.
  TWINVOX_HOST_DEVICE void add(float row, float& value, float& weight) const {
    const float held = clamped(row, -1.0F, static_cast<float>(rows));
    const int whole = static_cast<int>(held + 1) - 1;
    const float down = held - static_cast<float>(whole);
    value +=
        between(between(left[whole], right[whole], across), between(left[whole + 1], right[whole + 1], across), down);
    weight += between(weights[whole], weights[whole + 1], down);
  }

  template <typename Values, typename Share>
  TWINVOX_HOST_DEVICE static Values between(const Values& from, const Values& to, const Share& share) {
    return from + share * (to - from);
  }
};

/// add_rows() takes so many samples at a time.
inline constexpr int row_lanes = 8;

#if !defined(__CUDACC__) && !defined(__clang__)
/// add_rows() where the lanes stay within one or two vectors of rows. They are then picked from whole loads, which a
/// compiler cannot know; gathers would take several times as long.
template <int Vectors, typename Line>
TWINVOX_HOST_DEVICE void add_near_rows(const Line line, float first_row, float spacing, int groups, float* values,
                                       float* weights) {
  using Floats = float __attribute__((vector_size(4 * row_lanes)));
  using Ints = int __attribute__((vector_size(4 * row_lanes)));
  const auto load = [](const float* from) {
    Floats loaded;
    std::memcpy(&loaded, from, sizeof loaded);
    return loaded;
  };
  // Places are in fixed point, so that no load waits for the arithmetic.
  constexpr int bits = 24, unit = 1 << bits;
  const Ints lanes = __builtin_convertvector(Floats{0, 1, 2, 3, 4, 5, 6, 7} * (spacing * unit), Ints);
  const auto advance = static_cast<std::int64_t>(spacing * (row_lanes * unit));
  auto start = static_cast<std::int64_t>(first_row * unit);
  for (int group = 0; group < groups; ++group, start += advance, values += row_lanes, weights += row_lanes) {
    const std::int64_t row = start >> bits;
    const Ints place = lanes + static_cast<int>(start & (unit - 1)), whole = place >> bits;
    const Floats down = __builtin_convertvector(place & (unit - 1), Floats) * (1.0F / unit);
    const auto add_to = [&](float* sums, const auto& rows_from) {
      Floats sum = load(sums);
      if constexpr (Vectors == 1) {
        sum +=
            line.between(__builtin_shuffle(rows_from(row), whole), __builtin_shuffle(rows_from(row + 1), whole), down);
      } else {
        const Floats low = rows_from(row), high = rows_from(row + row_lanes);
        sum += line.between(__builtin_shuffle(low, high, whole), __builtin_shuffle(low, high, whole + 1), down);
      }
      std::memcpy(sums, &sum, sizeof sum);
    };
    add_to(values,
           [&](std::int64_t at) { return line.between(load(line.left + at), load(line.right + at), line.across); });
    add_to(weights, [&](std::int64_t at) { return load(line.weights + at); });
  }
}
#endif

/// Adds the samples at first_row + k × spacing, for some groups of row_lanes. Each group must reach the rows.
/// As a template it is compiled only where it is used, in code that has such vectors.
template <typename Line>
TWINVOX_HOST_DEVICE void add_rows(const Line& line, float first_row, float spacing, int groups, float* values,
                                  float* weights) {
#if !defined(__CUDACC__) && !defined(__clang__)
  if (spacing < 0.999F) return add_near_rows<1>(line, first_row, spacing, groups, values, weights);
  if (spacing < 1.999F) return add_near_rows<2>(line, first_row, spacing, groups, values, weights);
#endif
  for (int at = 0; at < groups * row_lanes; ++at)
    line.add(first_row + static_cast<float>(at) * spacing, values[at], weights[at]);
}

}  // namespace twinvox

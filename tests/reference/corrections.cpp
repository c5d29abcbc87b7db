#include "tests/reference/corrections.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace twinvox::reference {
namespace {

template <typename Value>
Frame view_of(int64_t columns, int64_t rows, const Value& value) {
  Frame view{columns, rows, {}};
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) view.pixels.push_back(value(column, row));
  return view;
}

}  // namespace

double Frame::at(int64_t column, int64_t row) const {
  return pixels[std::clamp<int64_t>(row, 0, rows - 1) * columns + std::clamp<int64_t>(column, 0, columns - 1)];
}

Frame with_gaps_filled(const Frame& view, double if_none) {
  return view_of(view.columns, view.rows, [&](int64_t column, int64_t row) {
    int64_t left = column, right = column;
    while (left >= 0 && std::isnan(view.at(left, row))) --left;
    while (right < view.columns && std::isnan(view.at(right, row))) ++right;
    if (left < 0) return right == view.columns ? if_none : view.at(right, row);
    if (right == view.columns || right == left) return view.at(left, row);
    return std::lerp(view.at(left, row), view.at(right, row),
                     static_cast<double>(column - left) / static_cast<double>(right - left));
  });
}

Frame without_zingers(const Frame& view, double excess) {
  return view_of(view.columns, view.rows, [&](int64_t column, int64_t row) {
    std::vector<double> around(9);
    for (int k = 0; k < 9; ++k) around[k] = view.at(column + k % 3 - 1, row + k / 3 - 1);
    std::ranges::sort(around);
    return view.at(column, row) > around[4] + excess ? around[4] : view.at(column, row);
  });
}

Frame binned(const Frame& view, int64_t first, int64_t bin) {
  return view_of((view.columns - first) / bin, (view.rows - first) / bin, [&](int64_t column, int64_t row) {
    double sum = 0;
    for (int64_t k = 0; k < bin * bin; ++k) sum += view.at(first + column * bin + k % bin, first + row * bin + k / bin);
    return sum / static_cast<double>(bin * bin);
  });
}

Frame paganin_filtered(const Frame& view, double strength) {
  constexpr int64_t reach = 30, frequencies = 2 * reach + 1;
  const auto cosine = [](int64_t frequency, int64_t distance) {
    return std::cos(2 * std::numbers::pi * static_cast<double>(frequency * distance) / frequencies);
  };
  // The kernel is the inverse transform of the filter, one axis after the other.
  const Frame across = view_of(reach + 1, reach + 1, [&](int64_t x, int64_t fy) {
    double sum = 0;
    for (int64_t fx = -reach; fx <= reach; ++fx)
      sum += cosine(fx, x) / (1 + strength * static_cast<double>(fx * fx + fy * fy) / (frequencies * frequencies));
    return sum / frequencies;
  });
  const Frame kernel = view_of(reach + 1, reach + 1, [&](int64_t x, int64_t y) {
    double sum = 0;
    for (int64_t fy = -reach; fy <= reach; ++fy) sum += cosine(fy, y) * across.at(x, std::abs(fy));
    return sum / frequencies;
  });
  return view_of(view.columns, view.rows, [&](int64_t column, int64_t row) {
    double sum = 0;
    for (int64_t y = -reach; y <= reach; ++y)
      for (int64_t x = -reach; x <= reach; ++x)
        sum += kernel.at(std::abs(x), std::abs(y)) * view.at(column + x, row + y);
    return sum;
  });
}

}  // namespace twinvox::reference

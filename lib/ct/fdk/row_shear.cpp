#include "ct/fdk/row_shear.h"

namespace twinvox::ct {

RowShear::RowShear(const View& view, const Grid& detector, int64_t margin) : detector_(detector), margin_(margin) {
  const Grid level = level_grid(view, detector);
  rows_per_column_ = -level.step(0).y / level.step(1).y;
}

int64_t RowShear::margin_for(const Geometry& geometry, const Grid& detector) {
  double margin = 0;
  for (const View& view : geometry.views) margin = std::max(margin, std::abs(RowShear(view, detector, 0).first_row(0)));
  return std::llround(std::ceil(margin));
}

double RowShear::first_row(int64_t column) const {
  return rows_per_column_ * static_cast<double>(2 * column + 1 - detector_.size[0]) / 2 - static_cast<double>(margin_);
}

Grid RowShear::grid() const {
  Grid grid = detector_;
  grid.size[1] += 2 * margin_;
  grid.origin = detector_.position({0, first_row(0), 0});
  for (Vec3& row : grid.direction.rows) row.x += rows_per_column_ * grid.spacing.y / grid.spacing.x * row.y;
  return grid;
}

Range RowShear::rows_behind(Range rows) const {
  const auto [low, high] = std::minmax({first_row(0), first_row(detector_.size[0] - 1)});
  const auto held = [&](int64_t row, double shift) {
    return std::clamp<int64_t>(row + std::llround(std::floor(shift)), 0, detector_.size[1] - 1);
  };
  return {held(rows.begin - 1, low), held(rows.end + 1, high) + 1};
}

void RowShear::apply(Range rows, std::span<const float> measured, std::span<float> sheared) const {
  const int64_t columns = detector_.size[0];
  const Range held = rows_behind(rows);
  // Neighbouring columns mostly read the same four rows, and such a run vectorises.
  std::vector<std::pair<Range, int64_t>> runs;
  std::vector<float> taps(4 * columns);
  for (int64_t column = 0; column < columns; ++column) {
    const double row = first_row(column), whole = std::floor(row);
    if (runs.empty() || runs.back().second != std::llround(whole)) runs.push_back({{column}, std::llround(whole)});
    runs.back().first.end = column + 1;
    const std::array<float, 4> own = cubic_taps(static_cast<float>(row - whole));
    for (int k = 0; k < 4; ++k) taps[k * columns + column] = own[k];
  }
  const float *a = taps.data(), *b = a + columns, *c = b + columns, *d = c + columns;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* __restrict line = &sheared[(row - rows.begin) * columns];
    for (const auto& [run, shift] : runs) {
      const auto source = [&, first = row + shift - 1](int k) {
        return &measured[(std::clamp(first + k, held.begin, held.end - 1) - held.begin) * columns];
      };
      const float *p = source(0), *q = source(1), *r = source(2), *s = source(3);
      for (int64_t x = run.begin; x < run.end; ++x) line[x] = a[x] * p[x] + b[x] * q[x] + c[x] * r[x] + d[x] * s[x];
    }
  }
}

}  // namespace twinvox::ct

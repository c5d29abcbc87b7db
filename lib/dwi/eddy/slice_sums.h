#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/range.h"
#include "maths/epi_residual.h"

namespace twinvox {

/// The result of SeriesEngine::compare().
struct SliceSums {
  int64_t slices = 0;
  int terms = 0;
  std::vector<float> products;

  std::span<const float> of(int64_t volume, int64_t slice) const {
    return std::span(products).subspan((volume * slices + slice) * product_count(terms), product_count(terms));
  }
  /// `later` must not precede `earlier` among the extras.
  double sum(int64_t volume, int64_t slice, Extra later, Extra earlier = Extra::one) const {
    return of(volume, slice)[product_of(column_of(later, terms), column_of(earlier, terms))];
  }

  /// Makes one slice's sums those of a residual from which so much of each of the first columns was subtracted.
  void take_from_residual(int64_t volume, int64_t slice, std::span<const double> step) {
    float* own = &products[(volume * slices + slice) * product_count(terms)];
    const int residual = column_of(Extra::residual, terms);
    const auto at = [&](int a, int b) -> float& { return own[product_of(std::max(a, b), std::min(a, b))]; };
    for (int k = 0; k < std::ssize(step); ++k) {
      at(residual, residual) -= step[k] * (2 * at(residual, k) - step[k] * at(k, k));
      for (int column = 0; column < residual; ++column) at(residual, column) -= step[k] * at(k, column);
    }
  }
};

}  // namespace twinvox

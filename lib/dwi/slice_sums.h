#pragma once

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
};

}  // namespace twinvox

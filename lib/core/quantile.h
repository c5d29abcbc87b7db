#pragma once

#include <algorithm>
#include <vector>

namespace twinvox {

/// The value that has about this share of the others below it. Reorders them; there must be at least one.
template <typename Value>
Value quantile_of(std::vector<Value>& values, double share) {
  const auto rank = std::min(values.size() - 1, static_cast<size_t>(share * static_cast<double>(values.size())));
  std::ranges::nth_element(values, values.begin() + rank);
  return values[rank];
}

}  // namespace twinvox

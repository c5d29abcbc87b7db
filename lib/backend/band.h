#pragma once

#include <algorithm>
#include <vector>

#include "core/range.h"

namespace twinvox {

/// A banded matrix as a backend reads it: output i is the weighted sum of `width` inputs from first[i].
struct BandView {
  int outputs = 0, width = 0;
  const int* first = nullptr;
  const float* weights = nullptr;
};

/// A linear map between lines of samples, in which each output depends on a short run of inputs.
struct Band {
  int inputs = 0, width = 0;
  std::vector<int> first{};
  std::vector<float> weights{};  ///< `width` for each output.

  int outputs() const { return static_cast<int>(first.size()); }
};

inline Band transposed(const Band& band) {
  std::vector<Range> users(band.inputs, Range{band.outputs(), 0});
  for (int output = 0; output < band.outputs(); ++output) {
    for (int k = 0; k < band.width; ++k) {
      Range& range = users[band.first[output] + k];
      range = {std::min<int64_t>(range.begin, output), output + 1};
    }
  }
  Band result{.inputs = band.outputs(), .width = static_cast<int>(std::ranges::max(users, {}, &Range::size).size())};
  for (int input = 0; input < band.inputs; ++input) {
    const auto first = static_cast<int>(std::min<int64_t>(users[input].begin, result.inputs - result.width));
    result.first.push_back(first);
    for (int output = first; output < first + result.width; ++output) {
      const int k = input - band.first[output];
      result.weights.push_back(k >= 0 && k < band.width ? band.weights[int64_t{output} * band.width + k] : 0);
    }
  }
  return result;
}

inline Band squared(Band band) {
  for (float& weight : band.weights) weight *= weight;
  return band;
}

}  // namespace twinvox

#pragma once

#include <span>
#include <vector>

#include "core/range.h"
#include "maths/centred_grid.h"

// What a backend uses of this is inline, since a plug-in does not link lib/numerics.

namespace twinvox {

/// A BandedMap as a backend reads it.
struct BandView {
  int outputs = 0, width = 0;
  const int* first = nullptr;
  const float* weights = nullptr;
};

/// A linear map between lines of samples: output i is the weighted sum of `width` inputs from first[i].
struct BandedMap {
  struct Entry {
    int output, input;
    float weight;
  };

  BandedMap() = default;
  /// The narrowest band that holds the entries. Those at the same place add up.
  BandedMap(int output_count, int input_count, std::span<const Entry> entries)
      : inputs(input_count), first(output_count, input_count) {
    for (const Entry& entry : entries) first[entry.output] = std::min(first[entry.output], entry.input);
    for (const Entry& entry : entries) width = std::max(width, entry.input + 1 - first[entry.output]);
    for (int& input : first) input = std::min(input, inputs - width);
    weights.resize(first.size() * width);
    for (const auto [output, input, weight] : entries)
      weights[int64_t{output} * width + input - first[output]] += weight;
  }

  int outputs() const { return static_cast<int>(first.size()); }
  std::span<const float> row(int64_t output) const { return std::span(weights).subspan(output * width, width); }

  /// Calls `visit(input, weight)` for the weights of one output that are not zero.
  template <typename Visit>
  void each_term(int64_t output, Visit visit) const {
    for (int input = first[output]; const float weight : row(output)) {
      if (weight != 0) visit(input, weight);
      ++input;
    }
  }

  int inputs = 0, width = 0;
  std::vector<int> first;
  std::vector<float> weights;
};

inline BandedMap transposed(const BandedMap& map) {
  std::vector<BandedMap::Entry> entries;
  for (int output = 0; output < map.outputs(); ++output)
    map.each_term(output, [&](int input, float weight) { entries.push_back({input, output, weight}); });
  return {map.inputs, map.outputs(), entries};
}

inline BandedMap squared(BandedMap map) {
  for (float& weight : map.weights) weight *= weight;
  return map;
}

/// Whether the samples beyond the ends of a line repeat the outermost, or are left out of a mean.
enum class Beyond { repeated, omitted };

/// Gaussian means around `centres`, cut at `reach` standard deviations. Both `centres` and `sigma` are in inputs.
BandedMap gaussian_map(int inputs, std::span<const double> centres, double sigma, double reach, Beyond beyond);

/// Where `count` points lie that are `stride` apart, and centred on a line of `inputs`.
std::vector<double> centred_positions(int count, double stride, int inputs);

void map_line(const float* line, const BandedMap& map, float* mapped);
/// Adds one output of each of `run` lines, which lie side by side in memory, to `sums`.
void add_mapped(const float* lines, int64_t run, const BandedMap& map, int64_t output, float* sums);

/// Applies `map` to every line along `axis`, and updates `size`.
std::vector<float> map_lines(std::span<const float> volume, Int3& size, int axis, const BandedMap& map);

}  // namespace twinvox

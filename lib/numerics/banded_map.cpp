#include "numerics/banded_map.h"

#include <numeric>

#include "core/parallel.h"

namespace twinvox {

BandedMap gaussian_map(int inputs, std::span<const double> centres, double sigma, double reach, Beyond beyond) {
  std::vector<BandedMap::Entry> entries;
  for (int output = 0; output < std::ssize(centres); ++output) {
    const double centre = centres[output];
    const size_t first = entries.size();
    float total = 0;
    for (auto at = static_cast<int>(std::ceil(centre - reach * sigma)); at <= centre + reach * sigma; ++at) {
      const int input = std::clamp(at, 0, inputs - 1);
      if (input != at && beyond == Beyond::omitted) continue;
      entries.push_back({output, input, static_cast<float>(std::exp(-0.5 * std::pow((at - centre) / sigma, 2)))});
      total += entries.back().weight;
    }
    for (BandedMap::Entry& entry : std::span(entries).subspan(first)) entry.weight /= total;
  }
  return {static_cast<int>(centres.size()), inputs, entries};
}

std::vector<double> centred_positions(int count, double stride, int inputs) {
  std::vector<double> positions(count);
  for (int at = 0; at < count; ++at) positions[at] = (at - (count - 1) / 2.0) * stride + (inputs - 1) / 2.0;
  return positions;
}

void map_line(const float* line, const BandedMap& map, float* mapped) {
  for (const float* weights = map.weights.data(); const int first : map.first) {
    *mapped++ = std::inner_product(weights, weights + map.width, line + first, 0.0F);
    weights += map.width;
  }
}

void add_mapped(const float* lines, int64_t run, const BandedMap& map, int64_t output, float* sums) {
  map.each_term(output, [=](int input, float weight) {
    for (int64_t at = 0; at < run; ++at) sums[at] += weight * lines[input * run + at];
  });
}

std::vector<float> map_lines(std::span<const float> volume, Int3& size, int axis, const BandedMap& map) {
  const int64_t run = stride_of(axis, size), blocks = size.with(axis, 1).product() / run;
  size = size.with(axis, map.outputs());
  std::vector<float> mapped(size.product());
  // A task is worth a thread's waking. It maps whole lines along x, and otherwise one output of many lines.
  constexpr int64_t task_samples = 1 << 15;
  const int64_t rows = run == 1 ? blocks : blocks * map.outputs(),
                each = divide_up(task_samples, std::ssize(mapped) / rows);
  parallel_for(divide_up(rows, each), [&](int64_t task) {
    for (int64_t row = task * each; row < std::min(rows, (task + 1) * each); ++row) {
      if (run == 1) {
        map_line(&volume[row * map.inputs], map, &mapped[row * map.outputs()]);
      } else {
        add_mapped(&volume[row / map.outputs() * map.inputs * run], run, map, row % map.outputs(), &mapped[row * run]);
      }
    }
  });
  return mapped;
}

}  // namespace twinvox

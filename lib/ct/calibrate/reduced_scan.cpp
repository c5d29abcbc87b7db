#include "ct/calibrate/reduced_scan.h"

#include "core/parallel.h"

namespace twinvox::ct {

constexpr int64_t most_columns = 1024, most_rows = 96, most_slots = 400;  // These bound the time and the memory.

ReducedScan::ReducedScan(const Source& views, std::vector<size_t> candidates)
    : candidates_(std::move(candidates)),
      grid_(views.grid()),
      bin_{divide_up(grid_.size[0], most_columns), divide_up(grid_.size[1], most_rows),
           divide_up(std::ssize(candidates_), most_slots)} {
  grid_.origin = grid_.position(0.5 * to_vector({bin_[0] - 1, bin_[1] - 1, 0}));
  for (int axis = 0; axis < 2; ++axis) {
    grid_.size[axis] /= bin_[axis];
    grid_.spacing[axis] *= static_cast<double>(bin_[axis]);
  }
  grid_.size[2] = divide_up(std::ssize(candidates_), bin_[2]);
  values_.resize(grid_.samples());
  parallel_for(grid_.size[2], [&](int64_t slot) { load(views, slot); });
}

void ReducedScan::load(const Source& views, int64_t slot) {
  constexpr int reach = 3;
  constexpr double variance = 1.45;  // Of the Gaussian blur, in pixels squared.
  const int64_t full_width = views.grid().size[0], width = grid_.size[0], height = grid_.size[1];
  std::vector<float> band(full_width * bin_[1]), line(width), across(width * height);
  std::array<float, reach + 1> kernel{};
  for (int k = 0; k <= reach; ++k) kernel[k] = static_cast<float>(k == 0 ? 0.5 : std::exp(-k * k / (2 * variance)));
  for (int64_t row = 0; row < height; ++row) {
    views.read(view_in(slot), {row * bin_[1], (row + 1) * bin_[1]}, band);
    std::ranges::fill(line, 0);
    for (int64_t y = 0; y < bin_[1]; ++y)
      for (int64_t x = 0; x < width * bin_[0]; ++x) line[x / bin_[0]] += band[y * full_width + x];
    float* blurred = &across[row * width];
    for (int64_t x = 0; x < width; ++x)
      for (int k = 0; k <= reach; ++k)
        blurred[x] += kernel[k] * (line[std::min(x + k, width - 1)] + line[std::max<int64_t>(x - k, 0)]);
  }
  for (int64_t row = 0; row < height; ++row) {
    float* blurred = &values_[(slot * height + row) * width];
    for (int k = 0; k <= reach; ++k) {
      const int64_t above = std::max<int64_t>(row - k, 0) * width, below = std::min(row + k, height - 1) * width;
      for (int64_t x = 0; x < width; ++x) blurred[x] += kernel[k] * (across[above + x] + across[below + x]);
    }
  }
}

}  // namespace twinvox::ct

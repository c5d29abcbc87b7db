#include "report/head_views.h"

namespace twinvox {
namespace {

struct ViewAxes {
  const char* label;
  int across, up;
};
constexpr ViewAxes view_axes[] = {{"x-y", 0, 1}, {"x-z", 0, 2}, {"y-z", 1, 2}};

Int3 mean_voxel(const CentredGrid& grid, std::span<const int64_t> offsets) {
  Size3 sum{};
  for (const int64_t offset : offsets) {
    for (int axis = 0; axis < 3; ++axis) sum[axis] += voxel_at(offset, grid.size)[axis];
  }
  const auto mean = [&](int axis) { return static_cast<int>(sum[axis] / std::max<int64_t>(std::ssize(offsets), 1)); };
  return {mean(0), mean(1), mean(2)};
}

}  // namespace

HeadViews::HeadViews(const CentredGrid& grid, Int3 through) : grid_(grid), through_(through) {}

HeadViews::HeadViews(const CentredGrid& grid, std::span<const int64_t> mask_voxels)
    : HeadViews(grid, mean_voxel(grid, mask_voxels)) {}

std::vector<float> HeadViews::cut(std::span<const float> volume) const {
  std::vector<float> values;
  for (const auto& [label, across, up] : view_axes) {
    for (int row = grid_.size[up] - 1; row >= 0; --row) {
      for (int column = 0; column < grid_.size[across]; ++column)
        values.push_back(volume[offset_of(through_.with(up, row).with(across, column), grid_.size)]);
    }
  }
  return values;
}

std::vector<report::View> HeadViews::of_cut(std::span<const float> values) const {
  std::vector<report::View> row;
  for (const auto& [label, across, up] : view_axes) {
    const int64_t width = grid_.size[across], height = grid_.size[up];
    row.push_back({label,
                   {width, height, {values.begin(), values.begin() + width * height}},
                   width * double{grid_.step(across)},
                   height * double{grid_.step(up)}});
    values = values.subspan(width * height);
  }
  return row;
}

}  // namespace twinvox

#pragma once

#include "dwi/eddy/level.h"
#include "report/pictures.h"

namespace twinvox::report {

struct ViewAxes {
  const char* label;
  int across, up;
};
inline constexpr ViewAxes view_axes[] = {{"x-y", 0, 1}, {"x-z", 0, 2}, {"y-z", 1, 2}};

inline Int3 mean_voxel(const CentredGrid& grid, std::span<const int64_t> offsets) {
  Size3 sum{};
  for (const int64_t offset : offsets) {
    for (int axis = 0; axis < 3; ++axis) sum[axis] += voxel_at(offset, grid.size)[axis];
  }
  const auto mean = [&](int axis) { return static_cast<int>(sum[axis] / std::max<int64_t>(std::ssize(offsets), 1)); };
  return {mean(0), mean(1), mean(2)};
}

/// The three slices through the middle of the mask, for pictures of volumes on a level's grid. Each axis rises
/// upwards or to the right.
class HeadViews {
 public:
  explicit HeadViews(const Level& level) : grid_(level.grid()), through_(mean_voxel(grid_, level.mask_voxels())) {}

  /// The volume's values in the slices, one after another.
  std::vector<float> cut(std::span<const float> volume) const {
    std::vector<float> values;
    for (const auto& [label, across, up] : view_axes) {
      for (int row = grid_.size[up] - 1; row >= 0; --row) {
        for (int column = 0; column < grid_.size[across]; ++column)
          values.push_back(volume[offset_of(through_.with(up, row).with(across, column), grid_.size)]);
      }
    }
    return values;
  }

  std::vector<View> of_cut(std::span<const float> values) const {
    std::vector<View> row;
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

  std::vector<View> of(std::span<const float> volume) const { return of_cut(cut(volume)); }

  /// Two cuts side by side, in the window of the first.
  void compare(Page& page, const std::string& title, std::span<const float> before, std::span<const float> after,
               Palette palette = Palette::grey) const {
    const Window window{0, window_of(of_cut(before)).high};
    page.columns({card(title + ": before", views(of_cut(before), window, palette)),
                  card(title + ": after", views(of_cut(after), window, palette))});
  }

  /// Of a field in Hz, within the mask.
  Html field_card(std::span<const float> hz, std::span<const std::uint8_t> mask) const {
    std::vector<float> masked(hz.size());
    std::ranges::transform(hz, mask, masked.begin(), std::multiplies());
    const Window range = window_of(of(masked));
    const double reach = std::max(-range.low, range.high);
    return card("Field", views(of(masked), {-reach, reach}, Palette::diverging, "Hz"));
  }

 private:
  CentredGrid grid_;
  Int3 through_;
};

}  // namespace twinvox::report

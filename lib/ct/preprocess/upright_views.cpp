#include "ct/preprocess/upright_views.h"

namespace twinvox::ct {
namespace {

bool lies_on_its_side(const View& view) {
  const double roll = radians(view.rtk().in_plane);
  return std::abs(std::sin(roll)) > std::abs(std::cos(roll));
}

bool rows_run_along_axis(const View& view, const Grid& detector) {
  const Vec3 row = level_grid(view, detector).direction.column(0);
  return std::abs(row.y) > std::abs(row.x);
}

/// Other angles for the same rotation, of which the gantry's says where the source is.
RtkView with_supplementary_tilt(RtkView view) {
  view.gantry = wrap(view.gantry + 180, 360);
  view.out_of_plane = wrap(180 - view.out_of_plane, 360);
  view.in_plane = wrap(view.in_plane + 180, 360);
  return view;
}

}  // namespace

bool is_upright(const Geometry& geometry, const Grid& detector) {
  return std::ranges::none_of(
      geometry.views, [&](const View& view) { return lies_on_its_side(view) || rows_run_along_axis(view, detector); });
}

UprightViews::UprightViews(const Source& stored, const Geometry& geometry)
    : stored_(stored), geometry_(geometry), grid_(stored.grid()) {
  if (geometry.cylinder_radius != 0) return;  // It is curved along u, whichever way that runs.
  for (View& view : geometry_.views)
    if (std::cos(radians(view.rtk().out_of_plane)) < 0) view = with_supplementary_tilt(view.rtk());
  const View first = geometry_.views.front();
  transposes_ = rows_run_along_axis(first, grid_);
  if (lies_on_its_side(first)) {
    removed_roll_ = std::copysign(90, std::sin(radians(first.rtk().in_plane)));
    for (View& view : geometry_.views) view = with_less_roll(view.rtk(), removed_roll_);
    grid_ = with_less_roll(grid_, removed_roll_);
  }
  if (!transposes_) return;
  std::swap(grid_.size[0], grid_.size[1]);
  std::swap(grid_.spacing.x, grid_.spacing.y);
  for (Vec3& row : grid_.direction.rows) std::swap(row.x, row.y);
}

void UprightViews::read(int64_t view, Range rows, std::span<float> pixels) const {
  if (!transposes_) return stored_.read(view, rows, pixels);
  const int64_t columns = grid_.size[0], height = grid_.size[1];
  std::vector<float> whole(columns * height);
  stored_.read(view, {0, columns}, whole);
  constexpr int64_t cached_rows = 16;
  for (const Range band : split(rows, cached_rows)) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = band.begin; row < band.end; ++row)
        pixels[(row - rows.begin) * columns + column] = whole[column * height + row];
    }
  }
}

int64_t UprightViews::scratch_bytes(int64_t rows) const {
  return transposes_ ? 4 * grid_.size[0] * grid_.size[1] + stored_.scratch_bytes(grid_.size[0])
                     : stored_.scratch_bytes(rows);
}

Geometry UprightViews::as_stored(Geometry geometry) const {
  for (View& view : geometry.views) view = with_less_roll(view.rtk(), -removed_roll_);
  return geometry;
}

}  // namespace twinvox::ct

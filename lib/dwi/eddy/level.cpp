#include "dwi/eddy/level.h"

#include <algorithm>

#include "core/parallel.h"
#include "dwi/acquisition/images.h"

namespace twinvox {
namespace {

constexpr double antialiasing_sigma = 0.5;  // In the new voxels.

CentredGrid coarsened(const CentredGrid& grid, double voxel_mm) {
  constexpr int fewest_voxels = 10;  // Along an axis, so that a thin slab still shows movement across it.
  Size3 size;
  Vec3 spacing;
  for (int axis = 0; axis < 3; ++axis) {
    const int count = grid.size[axis];
    const double extent = count * grid.step(axis);
    size[axis] = static_cast<int>(std::min<double>(count, std::max<double>(fewest_voxels, extent / voxel_mm)));
    spacing[axis] = extent / size[axis];
  }
  return {as_int3(size), narrowed(spacing)};
}

}  // namespace

Level::Level(const CentredGrid& grid, std::span<const float> samples, std::span<const std::uint8_t> mask,
             std::span<const float> field_hz)
    : view_{.grid = grid, .volumes = std::ssize(samples) / grid.voxels(), .samples = samples} {
  set_mask_and_field(mask, 0, field_hz);
  radius_ = std::cbrt(std::ssize(mask_voxels_) * cell_volume(grid) * 3 / (4 * pi));
}

Level::Level(const Level& finer, double voxel_mm, int growth)
    : view_{.grid = coarsened(finer.grid(), voxel_mm), .volumes = finer.view_.volumes}, radius_(finer.radius_) {
  const auto shrink = [&](std::span<const float> volume) {
    return shrunk(volume, finer.grid(), grid(), antialiasing_sigma);
  };
  samples_.resize(view_.volumes * grid().voxels());
  view_.samples = samples_;
  parallel_for(view_.volumes,
               [&](int64_t n) { std::ranges::copy(shrink(finer.view_.volume(n)), &samples_[n * grid().voxels()]); });

  take_mask_and_field(finer, shrink, growth);
}

Level::Level(const Level& original, const Pose& source) : view_(original.view_), radius_(original.radius_) {
  const auto move = [&](std::span<const float> volume) { return resampled(volume, grid(), source, grid()); };
  take_mask_and_field(original, move, 0);
}

void Level::take_mask_and_field(const Level& other, const Regrid& regrid, int growth) {
  std::vector<float> share(other.grid().voxels());
  for (const int64_t voxel : other.mask_voxels_) share[voxel] = 1;
  share = regrid(share);
  constexpr float inside_share = 0.4F;  // Under a half, so that the mask grows rather than shrinks.
  const float enough = inside_share * std::ranges::max(share);
  const auto mask = transformed<std::uint8_t>(share, [&](float inside) { return inside >= enough; });
  set_mask_and_field(mask, growth, other.field_.empty() ? std::vector<float>() : regrid(other.field_hz()));
}

void Level::set_mask_and_field(std::span<const std::uint8_t> mask, int growth, std::span<const float> field_hz) {
  distance_ = distance_to(mask, grid().size);
  for (int64_t voxel = 0; voxel < grid().voxels(); ++voxel) {
    distance_[voxel] = std::max(distance_[voxel] - growth, 0);
    if (distance_[voxel] == 0) mask_voxels_.push_back(voxel);
  }
  view_.mask_distance = distance_;
  if (!field_hz.empty()) field_ = with_gradient(field_hz, grid());
  view_.field = field_;
}

}  // namespace twinvox

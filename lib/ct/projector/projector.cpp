#include "ct/projector/projector.h"

#include <algorithm>

#include "backend/ct_operations.h"
#include "backend/require_within.h"

namespace twinvox::ct {

Projector::Projector(Backend& backend, const Limits& limits, const Geometry& geometry, const Grid& detector,
                     const Grid& volume, const ProjectorChoice& choice)
    : backend_(backend),
      choice_(choice),
      volume_(volume),
      view_pixels_(detector.size[0] * detector.size[1]),
      batch_views_(std::ssize(geometry.views)) {
  for (int64_t view = 0; view < batch_views_; ++view) rays_.push_back(rays_of(geometry, view, detector));
  if (choice.backward == Backprojection::voxel_based)
    for (const View& view : geometry.views) maps_.push_back(view.pixel_map(detector));
  if (choice_.step == 0) choice_.step = std::min({volume.spacing.x, volume.spacing.y, volume.spacing.z});
  common_.frame = {volume.origin, volume.to_index(), {volume.size[0], volume.size[1], volume.size[2]}};
  common_.longest_step = norm(volume.step(0)) + norm(volume.step(1)) + norm(volume.step(2));
  common_.stack = detector.size;
  if (!backend.is_gpu()) return;
  const int64_t volume_bytes = Projection::device_voxel_bytes * volume.samples();
  const int64_t view_bytes = 4 * view_pixels_ + common_.table_bytes_per_view();
  require_within(limits, {0, volume_bytes + view_bytes}, "the volume and one view");
  batch_views_ = std::min(batch_views_, (limits.memory.device - volume_bytes) / view_bytes);
}

Projection Projector::part(Range views) const {
  Projection projection = common_;
  projection.views = std::span(rays_).subspan(views.begin, views.size());
  projection.stack[2] = views.size();
  return projection;
}

void Projector::project(Range views, std::span<const float> voxels, std::span<float> pixels) const {
  for (const Range batch : split(views, batch_views_)) {
    Projection projection = part(batch);
    projection.input = voxels;
    projection.output = pixels.subspan((batch.begin - views.begin) * view_pixels_, batch.size() * view_pixels_);
    if (choice_.forward == RaySum::joseph && !choice_.is_clipped()) {
      backend_.ct().apply(projection);
    } else {
      sum_samples(projection, choice_, batch.begin);
    }
  }
}

void Projector::backproject(Range views, std::span<const float> pixels, std::span<float> voxels) const {
  std::ranges::fill(voxels, 0.0F);
  for (const Range batch : split(views, batch_views_)) {
    Projection projection = part(batch);
    projection.transposed = true;
    projection.input = pixels.subspan((batch.begin - views.begin) * view_pixels_, batch.size() * view_pixels_);
    projection.output = voxels;
    if (choice_.backward == Backprojection::voxel_based) {
      look_up_voxels(projection, std::span(maps_).subspan(batch.begin, batch.size()), volume_);
    } else if (choice_.backward == Backprojection::joseph && !choice_.is_clipped()) {
      backend_.ct().apply(projection);
    } else {
      spread_samples(projection, choice_, batch.begin);
    }
  }
}

}  // namespace twinvox::ct

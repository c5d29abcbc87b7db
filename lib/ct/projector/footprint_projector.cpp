#include "ct/projector/footprint_projector.h"

#include "core/affine.h"
#include "core/parallel.h"

namespace twinvox::ct {
namespace {

constexpr int64_t most_beams = 1 << 19;  // They stay in a large card's cache.

int64_t views_with_beams(const Projection& scan) {
  return std::min(std::max<int64_t>(most_beams / (scan.stack[0] * scan.stack[1]), 1), scan.stack[2]);
}

/// A footprint touches a voxel only if the voxel's centre falls within half a pixel and half a voxel of the beam's. On
/// the rising index the slant adds to that. The view's widest such bounds hold for all its beams.
ShadowFinder finder_with_reach(const Projection& scan, const ViewRays& view) {
  constexpr double rounding = 1.01;
  ShadowFinder finder = finder_of(view);
  double angle = 0;
  for (int64_t row = 0; row < scan.stack[1]; ++row) {
    for (int64_t column = 0; column < scan.stack[0]; ++column) {
      const BeamShape shape = beam_shape(view, scan.frame, column, row);
      const auto widen = [&](int index, double fixed, double per_magnification) {
        finder.reach[index] = std::max(finder.reach[index], rounding * fixed);
        finder.reach_per_magnification[index] =
            std::max(finder.reach_per_magnification[index], rounding * per_magnification);
      };
      const double half_voxel = 0.5 / shape.width[0], slant = std::abs(shape.slant);
      widen(1 - shape.rising, 0.5, half_voxel);
      widen(shape.rising, 0.5 + 0.5 * slant, 0.5 / shape.width[1] + slant * half_voxel);
      angle = std::max(angle, shape.angle);
    }
  }
  if (view.cylinder.radius != 0)
    angle += std::max(norm(view.column_step), norm(view.row_step)) / std::abs(view.cylinder.radius);
  // Beams that are not parallel add less than this many times their angle, as long as that is below the widest.
  constexpr double angles = 5, widest_angle = 0.25;
  finder.curvature = is_one_to_one(view, scan.stack) && angle < widest_angle ? angles * angle : HUGE_VAL;
  return finder;
}

}  // namespace

int64_t FootprintProjector::most_beam_bytes(const Projection& scan) {
  static_assert(sizeof(ViewRays) + sizeof(ShadowFinder) <= Projection::table_view_bytes);
  const int64_t view_pixels = scan.stack[0] * scan.stack[1];
  return std::min(std::max(most_beams, view_pixels), view_pixels * scan.stack[2]) * int64_t{sizeof(Beam)};
}

FootprintProjector::FootprintProjector(Loops& loops, const Projection& scan)
    : loops_(loops),
      scan_(scan),
      voxels_(scan.voxels()),
      view_pixels_(scan.stack[0] * scan.stack[1]),
      views_(Buffer<const ViewRays>::mirror(loops, scan.views)) {}

BeamStack FootprintProjector::stack_from(int64_t view) const {
  return {scan_.frame, views_.data() + view, scan_.stack[0], scan_.stack[1]};
}

int64_t FootprintProjector::per_launch(int64_t elements, int64_t views) const {
  // The slowest cards take under a second for so many voxels and planes, which is within a display's watchdog.
  constexpr double launch_work = 1 << 28;
  const auto view_work = static_cast<double>(voxels_ + view_pixels_ * std::ranges::max(scan_.frame.size));
  const double share = std::min(launch_work / (view_work * static_cast<double>(views)), 1.0);
  return static_cast<int64_t>(share * static_cast<double>(elements)) + 1;
}

void FootprintProjector::project(Range views, const float* voxels, float* pixels) {
  const int64_t count = views.size() * view_pixels_;
  for (const Range part : split({0, count}, per_launch(count, views.size())))
    loops_.for_each(part.size(), SumBeam{stack_from(views.begin), part.begin, voxels, pixels});
}

void FootprintProjector::backproject(Range views, float* pixels, float* voxels) {
  loops_.for_each(voxels_, Fill{0, voxels});
  add_transpose(views, pixels, voxels);
}

void FootprintProjector::add_transpose(Range views, const float* pixels, float* voxels) {
  if (finders_.data() == nullptr) {
    std::vector<ShadowFinder> finders(scan_.views.size());
    parallel_for(std::ssize(finders),
                 [&](int64_t view) { finders[view] = finder_with_reach(scan_, scan_.views[view]); });
    tries_all_beams_ = std::ranges::any_of(finders, [](const auto& finder) { return std::isinf(finder.curvature); });
    finders_ = Buffer<ShadowFinder>(loops_, std::ssize(finders));
    finders_.upload(finders);
  }
  if (const int64_t wanted = std::min(views_with_beams(scan_), views.size()); wanted > beam_views_) {
    beams_ = {};
    beams_ = Buffer<Beam>(loops_, wanted * view_pixels_);
    beam_views_ = wanted;
  }
  for (const Range batch : split(views, views_with_beams(scan_))) {
    const BeamStack stack = stack_from(batch.begin);
    loops_.for_each(batch.size() * view_pixels_,
                    LoadBeam{stack, pixels + (batch.begin - views.begin) * view_pixels_, beams_.data()});
    for (const Range part :
         split({0, voxels_}, per_launch(voxels_, batch.size() * (tries_all_beams_ ? view_pixels_ : 1)))) {
      loops_.for_each(part.size(), GatherBeams{stack, inverse(scan_.frame.to_index), batch.size(),
                                               finders_.data() + batch.begin, beams_.data(), part.begin, voxels});
    }
  }
}

void FootprintProjector::apply(Loops& loops, const Projection& task) {
  FootprintProjector projector(loops, task);
  const auto input = Buffer<const float>::mirror(loops, task.input);
  const auto output = Buffer<float>::mirror(loops, task.output);
  if (task.transposed) {
    projector.add_transpose({0, task.stack[2]}, input.data(), output.data());
  } else {
    projector.project({0, task.stack[2]}, input.data(), output.data());
  }
  output.download(task.output);
}

}  // namespace twinvox::ct

#include "ct/phantom/draw_phantom.h"

namespace twinvox::ct {

DrawPhantom::DrawPhantom(PhantomSettings settings, std::optional<Geometry> geometry, Sink& image,
                         Findings& /*findings*/)
    : settings_(std::move(settings)), geometry_(std::move(geometry)), image_(image) {
  if (geometry_) {
    check_detector(settings_.grid);
    settings_.grid.size[2] = std::ssize(geometry_->views);
  }
  image.set_layout(settings_.grid, 1);
  outline_ = {.units = settings_.grid.size[2], .share_granule = 1};
}

void DrawPhantom::compute(Range units, const Context& context) {
  const Grid& grid = settings_.grid;
  compute_planes(image_, units, context, [&](Range planes, std::span<float> samples) {
    const Stopwatch clock;
    if (geometry_) {
      project(context.backend, settings_.shapes, *geometry_, grid, planes, samples);
    } else {
      context.backend.ct().draw_ellipsoids(settings_.shapes, grid, planes, samples);
    }
    context.monitor.add_seconds(geometry_ ? "project" : "draw", clock.seconds());
    const HostStage stage(context.monitor, "noise");
    add_noise(settings_.noise, planes.begin * grid.size[0] * grid.size[1], samples);
  });
}

}  // namespace twinvox::ct

#include "ct/projector/project.h"

#include "backend/require_within.h"
#include "ct/geometry/gantry_frame.h"
#include "ct/geometry/voxel_order.h"

namespace twinvox::ct {

Project::Project(const Source& volume, Geometry geometry, const std::string& geometry_name, ProjectorInputs rays,
                 const ProjectSettings& settings, Sink& projections, Findings& findings)
    : volume_(volume),
      placed_(settings.position ? rotated(volume.grid(), patient_to_gantry(*settings.position)) : volume.grid()),
      geometry_(std::move(geometry)),
      rays_(std::move(rays)),
      noise_(settings.noise),
      projections_(projections) {
  Grid stack = settings.detector;
  stack.size[2] = std::ssize(geometry_.views);
  outline_ = {.units = stack.size[2], .share_granule = 1};
  rays_.check(geometry_, geometry_name, stack, volume.grid(), outline_, findings);
  projections.set_layout(stack, 1);
  check_detector(stack);
  // That measures depths from the isocentre, which the origin of a table of vectors need not be.
  const Affine to_gantry = geometry_.pixel_size ? find_gantry_frame(geometry_, stack).from_given : Affine();
  if (is_seen(geometry_.pixel_size ? moved(geometry_, to_gantry) : geometry_, stack, moved(placed_, to_gantry))) return;
  findings.warn(
      "no view sees any of {}, so the projections will be empty; check its position and the detector's --origin",
      volume.name());
}

void Project::prepare(const Context& /*context*/) {
  check_samples(volume_);
  rays_.check_clips();
}

void Project::compute(Range units, const Context& context) {
  const Grid& stack = projections_.grid();
  const int64_t held_bytes = 8 * volume_.grid().samples() + rays_.bytes();  // The projector copies the volume.
  require_within(context.limits, {held_bytes, 0}, "the voxels");
  const int axis = axis_along_columns(geometry_, stack, placed_);
  const Projector projector(context.backend, context.limits, geometry_, stack, with_second_axis(placed_, axis),
                            rays_.read());
  if (projector.shrank_to_fit_device()) context.monitor.shrank_to_fit_device();
  std::vector<float> voxels(volume_.grid().samples());
  {
    const HostStage stage(context.monitor, "read");
    volume_.read_volume(0, voxels);
    make_second_axis(placed_.size, axis, voxels);
  }
  Context rest = context;
  rest.limits.memory.host -= held_bytes;
  compute_planes(projections_, units, rest, [&](Range views, std::span<float> pixels) {
    const Stopwatch clock;
    projector.project(views, voxels, pixels);
    context.monitor.add_seconds("project", clock.seconds());
    const HostStage stage(context.monitor, "noise");
    add_noise(noise_, views.begin * stack.size[0] * stack.size[1], pixels);
  });
}

}  // namespace twinvox::ct

#include "backend/require_within.h"
#include "ct/geometry/visibility.h"
#include "io/scanner/geometry_xml.h"
#include "jobs/iterative_jobs.h"

namespace twinvox {
namespace {

class ProjectJob final : public ImageJob {
 public:
  explicit ProjectJob(const ProjectRequest& request)
      : volume_(request.volume, outline_),
        placed_(request.position ? rotated(volume_.grid(), ct::patient_to_gantry(*request.position)) : volume_.grid()),
        geometry_(read_geometry(request.geometry, outline_.findings)),
        rays_(request.projector, geometry_, request.geometry, stack_of(request.detector), volume_.grid(), outline_),
        noise_(request.noise) {
    outline_.inputs.push_back(request.geometry);
    outline_.units = std::ssize(geometry_.views);
    outline_.share_granule = 1;
    declare_output(request.output, stack_of(request.detector), projector_tolerance);
    ct::check_detector(grid());
    if (!ct::is_seen(geometry_, grid(), placed_)) {
      outline_.findings.warnings.push_back(fmt::format(
          "no view sees any of {}, so the projections will be empty; check its position and the detector's --origin",
          volume_.name()));
    }
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const int64_t held_bytes = 8 * volume_.grid().samples() + rays_.bytes();  // The projector copies the volume.
    require_within(limits, {held_bytes, 0}, "the voxels");
    const ct::Projector projector(backend, limits, geometry_, grid(), placed_, rays_.read(workspace));
    if (projector.shrank_to_fit_device()) monitor.shrank_to_fit_device();
    std::vector<float> voxels(volume_.grid().samples());
    {
      const HostStage stage(monitor, "read");
      volume_.read(workspace, voxels);
    }
    Limits rest = limits;
    rest.memory.host -= held_bytes;
    compute_planes(backend, units, workspace, rest, monitor, [&](Range views, std::span<float> pixels) {
      const Stopwatch clock;
      projector.project(views, voxels, pixels);
      monitor.add_seconds("project", clock.seconds());
      const HostStage stage(monitor, "noise");
      ct::add_noise(noise_, views.begin * grid().size[0] * grid().size[1], pixels);
    });
  }

 private:
  Grid stack_of(Grid detector) const {
    detector.size[2] = std::ssize(geometry_.views);
    return detector;
  }

  void check_inputs(const Workspace& workspace, Monitor& /*monitor*/) override {
    volume_.check(workspace);
    rays_.check(workspace);
  }

  InputVolume volume_;
  Grid placed_;  // In the gantry's frame.
  ct::Geometry geometry_;
  ProjectorInputs rays_;
  ct::Noise noise_;
};

}  // namespace

std::unique_ptr<Job> make_job(const ProjectRequest& request) { return std::make_unique<ProjectJob>(request); }

}  // namespace twinvox

#include "io/scanner/geometry_xml.h"
#include "jobs/ct_jobs.h"

namespace twinvox {
namespace {

// Rounding can move a sample across a surface, or change a Poisson count by one.
constexpr double phantom_tolerance = 1e-4;

class PhantomJob final : public ImageJob {
 public:
  explicit PhantomJob(const PhantomRequest& request) : shapes_(request.shapes), noise_(request.noise) {
    Grid output = request.grid;
    if (!request.geometry.empty()) {
      geometry_ = read_geometry(request.geometry, outline_.findings);
      ct::check_detector(output);
      outline_.inputs.push_back(request.geometry);
      output.size[2] = std::ssize(geometry_->views);
    }
    declare_output(request.output, output, phantom_tolerance);
    outline_.units = output.size[2];
    outline_.share_granule = 1;
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    compute_planes(backend, units, workspace, limits, monitor, [&](Range planes, std::span<float> samples) {
      const Stopwatch clock;
      if (geometry_) {
        ct::project(backend, shapes_, *geometry_, grid(), planes, samples);
      } else {
        backend.ct().draw_ellipsoids(shapes_, grid(), planes, samples);
      }
      monitor.add_seconds(geometry_ ? "project" : "draw", clock.seconds());
      const HostStage stage(monitor, "noise");
      ct::add_noise(noise_, planes.begin * grid().size[0] * grid().size[1], samples);
    });
  }

 private:
  std::vector<Ellipsoid> shapes_;
  ct::Noise noise_;
  std::optional<ct::Geometry> geometry_;
};

}  // namespace

std::unique_ptr<Job> make_job(const PhantomRequest& request) { return std::make_unique<PhantomJob>(request); }

}  // namespace twinvox

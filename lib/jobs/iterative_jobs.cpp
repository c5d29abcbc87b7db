#include "jobs/iterative_jobs.h"

#include "backend/require_within.h"
#include "core/parallel.h"
#include "ct/redundancy.h"
#include "io/geometry_xml.h"

namespace twinvox {
namespace {

constexpr double projector_tolerance = 1e-4;

class InputVolume {
 public:
  InputVolume(const Path& path, JobOutline& outline) : stack_({require_image(path)}) {
    const StoredImage& image = stack_.images().front();
    if (image.frames != 1 || image.components != 1)
      throw InputError("{} has several frames or channels; give one volume", path.string());
    check_grid(grid(), path.string());
    outline.inputs.insert(outline.inputs.end(), {path, image.data_file});
  }

  const Grid& grid() const { return stack_.grid(); }

  void check(const Workspace& workspace) {
    stack_.unpack(workspace.scratch("volume"));
    std::vector<float> plane(grid().size[0] * grid().size[1]);
    for (int64_t z = 0; z < grid().size[2]; ++z) {
      stack_.read<float>(z, {0, grid().size[1]}, plane);
      if (!std::ranges::all_of(plane, [](float value) { return std::isfinite(value); }))
        throw InputError("slice {} of {} has a value that is not finite; replace it", z,
                         stack_.images().front().path.string());
    }
  }

  void read(const Workspace& workspace, std::span<float> voxels) {
    stack_.use_unpacked(workspace.scratch("volume"));
    stack_.read<float>(0, {0, grid().size[1] * grid().size[2]}, voxels);
  }

 private:
  ImageStack stack_;
};

void require_ray_lengths(const ct::Geometry& geometry, const Path& path) {
  if (std::ranges::any_of(geometry.views, [](const ct::View& view) { return view.parallel() && view.sid == 0; }))
    throw InputError("{} has a parallel beam with no source distance; give one that clears the volume", path.string());
}

class ProjectJob final : public ImageJob {
 public:
  explicit ProjectJob(const ProjectRequest& request)
      : volume_(request.volume, outline_), geometry_(read_geometry(request.geometry)) {
    require_ray_lengths(geometry_, request.geometry);
    outline_.inputs.push_back(request.geometry);
    Grid stack = request.detector;
    outline_.units = stack.size[2] = std::ssize(geometry_.views);
    outline_.share_granule = 1;
    declare_output(request.output, stack, projector_tolerance);
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const int64_t volume_bytes = 4 * volume_.grid().samples();
    require_within(limits, {volume_bytes, 0}, "the voxels");
    const ct::Projector projector(backend, limits, geometry_, grid(), volume_.grid());
    if (projector.shrank_to_fit_device()) monitor.shrank_to_fit_device();
    std::vector<float> voxels(volume_.grid().samples());
    {
      const HostStage stage(monitor, "read");
      volume_.read(workspace, voxels);
    }
    Limits rest = limits;
    rest.memory.host -= volume_bytes;
    compute_planes(backend, units, workspace, rest, monitor, [&](Range views, std::span<float> pixels) {
      const Stopwatch clock;
      projector.project(views, voxels, pixels);
      monitor.add_seconds("project", clock.seconds());
    });
  }

 private:
  void check_inputs(const Workspace& workspace) override { volume_.check(workspace); }

  InputVolume volume_;
  ct::Geometry geometry_;
};

/// The units are iterations. The state file counts its own, so one that is ahead of the checkpoint does no harm.
class IterativeJob final : public ImageJob {
 public:
  explicit IterativeJob(const IterativeRequest& request)
      : request_(request), projections_(request.projections, outline_) {
    require_ray_lengths(projections_.geometry(), request.projections.geometry);
    if (!request.start.empty()) start_.emplace(request.start, outline_);
    declare_output(request.output, start_ ? start_->grid() : request.volume, projector_tolerance);
    outline_.units = request.iterations;
    if (!request.displaced_weights) return;
    if (projections_.geometry().cylinder_radius != 0)
      throw InputError("{} has a cylindrical detector; add --nodisplaced", request.projections.geometry.string());
    redundancy_.emplace(projections_.geometry(), projections_.grid(),
                        ct::RedundancyOptions{.displaced = ct::DisplacedWeights::basic, .parker = false},
                        outline_.findings);
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const Grid& stack = projections_.grid();
    const int64_t voxels = grid().samples(), pixels = stack.samples();
    require_within(limits, {4 * (5 * voxels + 3 * pixels), 0}, "the volume, the views and their working copies");
    const ct::Projector projector(backend, limits, projections_.geometry(), stack, grid());
    if (projector.shrank_to_fit_device()) monitor.shrank_to_fit_device();
    std::vector<float> measured(pixels), weights(stack.size[0] * stack.size[2], 1.0F);
    std::vector<float> state(1 + (request_.sart ? voxels : 3 * voxels + pixels));
    const auto part = [&](int64_t index, int64_t count) { return std::span(state).subspan(1 + index * voxels, count); };
    const std::span volume = part(0, voxels);
    const Path state_file = workspace.scratch("iterations-v1");
    {
      const HostStage stage(monitor, "read");
      read_views(workspace, measured, weights);
      if (exists(state_file)) {
        File::open_to_read(state_file).read(0, std::as_writable_bytes(std::span(state)));
      } else if (start_) {
        start_->read(workspace, volume);
      }
    }
    float& done = state.front();
    if (done == 0 && start_ && !request_.sart) projector.project({0, stack.size[2]}, volume, part(3, pixels));
    const ct::IterativeProblem problem{projector, grid().size, stack.size, measured, weights};
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const Stopwatch clock;
      while (done <= static_cast<float>(unit)) {
        if (request_.sart) {
          ct::iterate_sart(problem, *request_.sart, volume);
        } else {
          ct::iterate_cg(problem, request_.penalties, {volume, part(1, voxels), part(2, voxels), part(3, pixels)});
        }
        ++done;
      }
      monitor.add_seconds("iterate", clock.seconds());
      const HostStage stage(monitor, "write");
      if (unit + 1 == request_.iterations) {
        const Size3& size = grid().size;
        writer(workspace).write({Range{0, size[0]}, Range{0, size[1]}, Range{0, size[2]}}, 0, volume);
      } else {
        write_atomically(state_file, {reinterpret_cast<const char*>(state.data()), 4 * state.size()});
      }
      monitor.advance(1);
      monitor.finished({unit, unit + 1});
    }
  }

 private:
  void check_inputs(const Workspace& workspace) override {
    projections_.check(workspace);
    if (start_) start_->check(workspace);
  }

  void read_views(const Workspace& workspace, std::span<float> pixels, std::span<float> weights) {
    const ct::ViewSource& source = projections_.views(workspace);
    const Size3& size = source.grid().size;
    parallel_for(size[2], [&](int64_t view) {
      source.read(view, {0, size[1]}, pixels.subspan(view * size[0] * size[1], size[0] * size[1]));
      if (redundancy_) redundancy_->column_weights(view, weights.subspan(view * size[0], size[0]));
    });
  }

  IterativeRequest request_;
  Projections projections_;
  std::optional<InputVolume> start_;
  std::optional<ct::Redundancy> redundancy_;
};

}  // namespace

std::unique_ptr<Job> make_job(const ProjectRequest& request) { return std::make_unique<ProjectJob>(request); }
std::unique_ptr<Job> make_job(const IterativeRequest& request) { return std::make_unique<IterativeJob>(request); }

}  // namespace twinvox

#include "jobs/iterative_jobs.h"

#include <utility>

#include "backend/ct_operations.h"
#include "backend/require_within.h"
#include "core/finite.h"
#include "core/page_buffer.h"
#include "core/parallel.h"
#include "ct/redundancy.h"
#include "io/geometry_xml.h"

namespace twinvox {
namespace {

constexpr double projector_tolerance = 1e-4;

class InputVolume {
 public:
  InputVolume(const Path& path, JobOutline& outline, std::string role = "volume")
      : stack_({require_image(path)}), role_(std::move(role)) {
    const StoredImage& image = stack_.images().front();
    if (image.frames != 1 || image.components != 1)
      throw InputError("{} has several frames or channels; give one volume", path.string());
    check_grid(grid(), path.string());
    outline.inputs.insert(outline.inputs.end(), {path, image.data_file});
  }

  const Grid& grid() const { return stack_.grid(); }

  void require_size(const Size3& size, const char* of) const {
    if (grid().size == size) return;
    throw InputError("{} has {} samples, and {} {}; give an image of that size", name(), to_text(grid().size), of,
                     to_text(size));
  }

  void check(const Workspace& workspace, float least = std::numeric_limits<float>::lowest()) {
    stack_.unpack(workspace.scratch(role_));
    std::vector<float> plane(grid().size[0] * grid().size[1]);
    for (int64_t z = 0; z < grid().size[2]; ++z) {
      stack_.read<float>(z, {0, grid().size[1]}, plane);
      if (!all_finite(std::span(plane)))
        throw InputError("slice {} of {} has a value that is not finite; replace it", z, name());
      if (std::ranges::min(plane) < least)
        throw InputError("slice {} of {} has a value below {:g}; raise it", z, name(), least);
    }
  }

  void read(const Workspace& workspace, std::span<float> voxels) {
    stack_.use_unpacked(workspace.scratch(role_));
    stack_.read<float>(0, {0, grid().size[1] * grid().size[2]}, voxels);
  }

 private:
  std::string name() const { return stack_.images().front().path.string(); }

  ImageStack stack_;
  std::string role_;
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
    const int64_t volume_bytes = 8 * volume_.grid().samples();  // With the projector's copy.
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
    const auto add = [&](std::optional<InputVolume>& input, const Path& path, const char* role, bool per_pixel) {
      if (path.empty()) return;
      input.emplace(path, outline_, role)
          .require_size((per_pixel ? projections_.grid() : grid()).size,
                        per_pixel ? "the projections have" : "the volume has");
    };
    add(pixel_weights_, request.pixel_weights, "weights", true);
    add(penalty_weights_, request.penalty_weights, "regweights", false);
    add(mask_, request.mask, "mask", false);
    if (!request.displaced_weights) return;
    if (projections_.geometry().cylinder_radius != 0)
      throw InputError("{} has a cylindrical detector; add --nodisplaced", request.projections.geometry.string());
    redundancy_.emplace(projections_.geometry(), projections_.grid(),
                        ct::RedundancyOptions{.displaced = ct::DisplacedWeights::basic, .parker = false},
                        outline_.findings);
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const ct::Projector projector(backend, limits, projections_.geometry(), projections_.grid(), grid());
    SolverProblem problem{.scan = projector.part({0, projections_.grid().size[2]}),
                          .sart = request_.sart,
                          .penalties = request_.penalties};
    const int64_t weights = (pixel_weights_ ? problem.pixels() : 0) + (penalty_weights_ ? problem.voxels() : 0) +
                            (mask_ ? problem.voxels() : 0);
    require_within(
        limits,
        {4 * (problem.pixels() + problem.voxels() + weights + problem.state_size() + problem.scratch_size()), 0},
        "the volume, the views and their working copies");
    std::vector<std::vector<float>> inputs;
    const PageBuffer state(1 + problem.state_size());
    problem.state = std::span(state.data() + 1, problem.state_size());
    {
      const HostStage stage(monitor, "read");
      read_inputs(workspace, inputs, problem);
      if (exists(state_file(workspace))) {
        File::open_to_read(state_file(workspace))
            .read(0, std::as_writable_bytes(std::span(state.data(), 1 + problem.state_size())));
      } else if (start_) {
        start_->read(workspace, problem.state.first(problem.voxels()));
      }
    }
    std::unique_ptr<Solver> solver = backend.ct().start_solver(problem, limits.memory.device);
    if (!solver && backend.is_gpu()) monitor.shrank_to_fit_device();
    if (!solver) solver = ct::host_solver(problem, projector);
    iterate(*solver, problem, units, workspace, monitor);
  }

 private:
  static Path state_file(const Workspace& workspace) { return workspace.scratch("iterations-v1"); }

  /// The float before the problem's state counts its iterations.
  void iterate(Solver& solver, const SolverProblem& problem, Range units, const Workspace& workspace,
               Monitor& monitor) {
    float& done = *(problem.state.data() - 1);
    if (done == 0 && start_) solver.project_start();
    // At a gigabyte a second, checkpoints then take a tenth of the time.
    const double checkpoint_interval = 10 * 1e-9 * static_cast<double>(problem.state.size_bytes());
    Stopwatch unsaved;
    for (int64_t unit = units.begin, reported = unit; unit < units.end; ++unit) {
      const Stopwatch clock;
      for (; done <= static_cast<float>(unit); ++done) solver.iterate();
      monitor.add_seconds("iterate", clock.seconds());
      monitor.advance(1);
      const bool is_last = unit + 1 == request_.iterations;
      if (unit + 1 < units.end && unsaved.seconds() < checkpoint_interval) continue;
      solver.save(is_last ? problem.voxels() : problem.state_size());
      const HostStage stage(monitor, "write");
      if (is_last) {
        const Size3& size = grid().size;
        writer(workspace).write({Range{0, size[0]}, Range{0, size[1]}, Range{0, size[2]}}, 0,
                                problem.state.first(problem.voxels()));
      } else {
        write_atomically(state_file(workspace),
                         {reinterpret_cast<const char*>(&done), sizeof done + problem.state.size_bytes()});
      }
      monitor.finished({std::exchange(reported, unit + 1), unit + 1});
      unsaved = {};
    }
  }

  void check_inputs(const Workspace& workspace) override {
    projections_.check(workspace);
    if (start_) start_->check(workspace);
    for (std::optional<InputVolume>* weights : {&pixel_weights_, &penalty_weights_, &mask_}) {
      if (*weights) (*weights)->check(workspace, 0);
    }
  }

  /// Points the problem at its inputs, which `held` then owns.
  void read_inputs(const Workspace& workspace, std::vector<std::vector<float>>& held, SolverProblem& problem) {
    const std::span<float> measured = held.emplace_back(problem.pixels());
    const std::span<float> columns = held.emplace_back(problem.scan.stack[0] * problem.scan.stack[2], 1.0F);
    read_views(workspace, measured, columns);
    const auto read = [&](std::optional<InputVolume>& input) -> std::span<const float> {
      if (!input) return {};
      input->read(workspace, held.emplace_back(input->grid().samples()));
      return held.back();
    };
    problem.measured = measured;
    problem.column_weights = columns;
    problem.pixel_weights = read(pixel_weights_);
    problem.penalty_weights = read(penalty_weights_);
    problem.mask = read(mask_);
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
  std::optional<InputVolume> start_, pixel_weights_, penalty_weights_, mask_;
  std::optional<ct::Redundancy> redundancy_;
};

}  // namespace

std::unique_ptr<Job> make_job(const ProjectRequest& request) { return std::make_unique<ProjectJob>(request); }
std::unique_ptr<Job> make_job(const IterativeRequest& request) { return std::make_unique<IterativeJob>(request); }

}  // namespace twinvox

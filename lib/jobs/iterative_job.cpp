#include <utility>

#include "backend/ct_operations.h"
#include "backend/require_within.h"
#include "core/page_buffer.h"
#include "core/parallel.h"
#include "ct/iterative.h"
#include "ct/redundancy.h"
#include "ct/variation.h"
#include "jobs/iterative_jobs.h"

namespace twinvox {
namespace {

/// A count of iterations as a float, the solver's state, and with momentum the velocity: in memory and in its file.
class IterationState {
 public:
  IterationState(const SolverProblem& problem, bool has_momentum)
      : solver_floats_(problem.state_size()),
        floats_(1 + solver_floats_ + (has_momentum ? problem.voxels() : 0)),
        buffer_(floats_) {}

  int64_t done() const { return static_cast<int64_t>(*buffer_.data()); }
  void count_iteration() { ++*buffer_.data(); }
  std::span<float> of_solver() const { return all().subspan(1, solver_floats_); }
  std::span<float> velocity() const { return all().subspan(1 + solver_floats_); }
  int64_t bytes() const { return 4 * floats_; }

  bool load(const Workspace& workspace) {
    if (!exists(file_in(workspace))) return false;
    File::open_to_read(file_in(workspace)).read(0, std::as_writable_bytes(all()));
    return true;
  }
  void store(const Workspace& workspace) const {
    write_atomically(file_in(workspace), {reinterpret_cast<const char*>(buffer_.data()), all().size_bytes()});
  }

 private:
  static Path file_in(const Workspace& workspace) { return workspace.scratch("iterations-v1"); }
  std::span<float> all() const { return {buffer_.data(), static_cast<size_t>(floats_)}; }

  int64_t solver_floats_, floats_;
  PageBuffer buffer_;
};

/// The units are iterations. The state file counts its own, so one that is ahead of the checkpoint does no harm.
class IterativeJob final : public ImageJob {
 public:
  explicit IterativeJob(const IterativeRequest& request)
      : request_(request), projections_(request.projections, outline_) {
    if (!request.start.empty()) start_.emplace(request.start, outline_);
    declare_output(request.output, start_ ? start_->grid() : request.volume, projector_tolerance);
    for (const auto& [iteration, path] : request.snapshots) declare_further_output(path);
    outline_.units = request.iterations;
    rays_.emplace(request.projector, projections_.geometry(), request.projections.geometry, projections_.grid(), grid(),
                  outline_);
    if (has_momentum()) move_to_cpu(outline_, "--reset_nesterov above 1");
    request_.penalties.laplacian /= grid().spacing.x * grid().spacing.x;
    if (request.penalties.variation > 0 && is_linear()) {
      throw InputError("--tv does not go with {}", request.projector.choice.is_matched()
                                                       ? "--gamma unless the voxels are cubes; leave out one of them"
                                                       : "unlike projectors; give --fp and --bp the same name");
    }
    const auto add = [&](std::optional<InputVolume>& input, const Path& path, const char* role, bool per_pixel) {
      if (path.empty()) return;
      input.emplace(path, outline_, role)
          .require_size((per_pixel ? projections_.grid() : grid()).size,
                        per_pixel ? "the projections have" : "the volume has");
      if (per_pixel || input->lies_on(grid())) return;
      outline_.findings.warnings.push_back(fmt::format(
          "{} has another spacing, origin or direction than the volume, and is applied voxel by voxel", path.string()));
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
    if (request.sart && request.sart->relaxation > 1 && redundancy_->is_displaced())
      throw InputError("a displaced detector's weights reach 2, so SART diverges with --lambda above 1; lower it");
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const int64_t pixels = projections_.grid().samples(), voxels = grid().samples();
    const auto& [x, y, z] = grid().size;
    SolverProblem problem{.scan = {.frame = {.size = {x, y, z}}, .stack = projections_.grid().size},
                          .sart = request_.sart,
                          .penalties = request_.penalties};
    const int64_t weights = (pixel_weights_ ? pixels : 0) + (penalty_weights_ ? voxels : 0) + (mask_ ? voxels : 0);
    // The projector copies the volume, and momentum takes two more copies.
    const int64_t solving = problem.scratch_size() + (has_momentum() ? 3 : 1) * voxels;
    const int64_t smoothing = request_.sart_variation > 0 ? (ct::variation_copies + 1) * voxels : 0;
    require_within(limits,
                   {4 * (pixels + weights + problem.state_size() + std::max(solving, smoothing)) + rays_->bytes(), 0},
                   "the volume, the views and their working copies");
    const ct::Projector projector(backend, limits, projections_.geometry(), projections_.grid(), grid(),
                                  rays_->read(workspace));
    problem.scan = projector.part({0, projections_.grid().size[2]});
    std::vector<std::vector<float>> inputs;
    IterationState state(problem, has_momentum());
    problem.state = state.of_solver();
    {
      const HostStage stage(monitor, "read");
      read_inputs(workspace, inputs, problem);
      if (!state.load(workspace) && start_) start_->read(workspace, problem.state.first(voxels));
    }
    const auto start_solver = [&] {
      if (is_linear()) return ct::host_solver(problem, projector);
      std::unique_ptr<Solver> solver = backend.ct().start_solver(problem, limits.memory.device);
      if (solver) return solver;
      if (backend.is_gpu() && !std::exchange(has_shrunk_, true)) monitor.shrank_to_fit_device();
      return ct::host_solver(problem, projector, {request_.momentum_subsets, state.done(), state.velocity()});
    };
    // Momentum has no bound below which it is sure to converge.
    double least_misfit = has_momentum() ? ct::sampled_misfit(problem, projector) : 0;
    const auto watch = [&] {
      if (!has_momentum()) return;
      const double misfit = ct::sampled_misfit(problem, projector);
      least_misfit = std::min(least_misfit, misfit);
      if (!(misfit <= 1.5 * least_misfit))
        monitor.warn(
            "the volume fits the views worse than it did, so SART may diverge; lower --reset_nesterov or --lambda");
    };
    iterate(start_solver, watch, state, units, workspace, monitor);
  }

 private:
  bool has_momentum() const { return request_.momentum_subsets > 1; }

  bool is_linear() const {
    return !request_.sart && ct::needs_linear_solver(request_.penalties, request_.projector.choice, grid());
  }

  void iterate(const std::function<std::unique_ptr<Solver>()>& start_solver, const std::function<void()>& after_each,
               IterationState& state, Range units, const Workspace& workspace, Monitor& monitor) {
    const std::span<float> volume = state.of_solver().first(grid().samples());
    std::unique_ptr<Solver> solver;
    const auto fetch = [&](std::span<float> part) {
      if (solver) solver->save(std::ssize(part));
    };
    const auto write_volume = [&](const Path& path) {
      fetch(volume);
      const HostStage stage(monitor, "write");
      const Size3& size = grid().size;
      ImageWriter(workspace.staged(path), grid()).write({Range{0, size[0]}, {0, size[1]}, {0, size[2]}}, 0, volume);
    };
    const auto iterate_once = [&] {
      if (!solver) solver = start_solver();
      if (state.done() == 0 && start_) solver->project_start();
      const Stopwatch clock;
      solver->iterate();
      state.count_iteration();
      monitor.add_seconds("iterate", clock.seconds());
      if (request_.sart && request_.sart_variation > 0) {
        fetch(volume);
        solver.reset();  // The next starts from the host's volume.
        const HostStage stage(monitor, "tv");
        ct::reduce_variation(grid().size, request_.sart_variation, request_.sart->positive, volume);
      }
      after_each();
      if (request_.snapshots.contains(state.done())) write_volume(request_.snapshots.at(state.done()));
    };
    // At a gigabyte a second, checkpoints then take a tenth of the time.
    const double checkpoint_interval = 10 * 1e-9 * static_cast<double>(state.bytes());
    Stopwatch unsaved;
    for (int64_t unit = units.begin, reported = unit; unit < units.end; ++unit) {
      while (state.done() <= unit) iterate_once();
      monitor.advance(1);
      if (unit + 1 < units.end && unsaved.seconds() < checkpoint_interval) continue;
      if (unit + 1 == request_.iterations) {
        write_volume(request_.output.path);
      } else {
        fetch(state.of_solver());
        const HostStage stage(monitor, "write");
        state.store(workspace);
      }
      monitor.finished({std::exchange(reported, unit + 1), unit + 1});
      unsaved = {};
    }
  }

  void check_inputs(const Workspace& workspace) override {
    projections_.check(workspace);
    rays_->check(workspace);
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
  std::optional<ProjectorInputs> rays_;
  std::optional<ct::Redundancy> redundancy_;
  bool has_shrunk_ = false;
};

}  // namespace

std::unique_ptr<Job> make_job(const IterativeRequest& request) { return std::make_unique<IterativeJob>(request); }

}  // namespace twinvox

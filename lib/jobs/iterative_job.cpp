#include <utility>

#include "backend/ct_operations.h"
#include "backend/require_within.h"
#include "core/parallel.h"
#include "core/text.h"
#include "cpu/backend.h"
#include "ct/fdk/redundancy.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/visibility.h"
#include "ct/iterative/penalty_strength.h"
#include "ct/iterative/solvers.h"
#include "ct/iterative/variation.h"
#include "jobs/iteration_state.h"
#include "jobs/iterative_jobs.h"
#include "jobs/solved_volume.h"

namespace twinvox {
namespace {

/// Images with a value for each pixel are in the order in which the views are stored.
Projections::Rows rows_for(const IterativeRequest& request) {
  const bool has_pixel_images =
      !request.pixel_weights.empty() || !request.projector.near_clip.empty() || !request.projector.far_clip.empty();
  return has_pixel_images ? Projections::Rows::as_stored : Projections::Rows::across_axis;
}

/// The units are iterations. The state file counts its own, so one that is ahead of the checkpoint does no harm.
class IterativeJob final : public ImageJob {
 public:
  explicit IterativeJob(const IterativeRequest& request)
      : request_(request),
        projections_(request.projections, outline_, rows_for(request)),
        to_gantry_(projections_.to_gantry(request.position, outline_.findings)) {
    if (!request.start.empty()) start_.emplace(request.start, outline_);
    declare_output(request.output, start_ ? start_->grid() : request.volume, projector_tolerance);
    for (const auto& [iteration, path] : request.snapshots) declare_further_output(path);
    outline_.units = request.iterations;
    rays_.emplace(request.projector, projections_.geometry(), request.projections.geometry, projections_.grid(), grid(),
                  outline_);
    ct::check_seen(projections_.geometry(), projections_.grid(), gantry_grid());
    if (request_.sart) set_least_divisors(*request_.sart);
    if (has_momentum()) move_to_cpu(outline_, "--reset_nesterov above 1");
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
    if (ct::has_other_axis(projections_.geometry())) {
      outline_.findings.notes.emplace_back("Displaced-detector weighting: none (the scan does not turn about y)");
      return;
    }
    if (projections_.geometry().cylinder_radius != 0)
      throw InputError("{} has a cylindrical detector; add --nodisplaced", request.projections.geometry.string());
    redundancy_.emplace(
        projections_.geometry(), projections_.grid(),
        ct::RedundancyOptions{.displaced = ct::DisplacedWeights::basic, .parker = false, .is_iterative = true},
        outline_.findings);
    if (request.sart && request.sart->relaxation > 1 && redundancy_->is_displaced())
      throw InputError("a displaced detector's weights reach 2, so SART diverges with --lambda above 1; lower it");
  }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    if (finished.ranges().front() != Range{0, finished.count()} || !ImageJob::can_resume(workspace, finished))
      return false;
    const int64_t done = IterationState::stored_count(workspace).value_or(0);
    return finished.count() == request_.iterations || (done >= finished.count() && done <= request_.iterations);
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    const Range planes{0, grid().size[2]};
    std::uint32_t sum = units.end == request_.iterations ? checksum_of_planes(workspace, planes, 2) : 0;
    for (const auto& [iteration, path] : request_.snapshots) {
      if (units.contains(iteration - 1)) sum = checksum_of_planes(workspace, planes, 2, path, sum);
    }
    return sum;
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const Grid& solved = solved_volume(workspace, monitor).grid();
    const int64_t pixels = projections_.grid().samples(), voxels = solved.samples();
    const auto& [x, y, z] = solved.size;
    SolverProblem problem{.scan = {.frame = {.size = {x, y, z}}, .stack = projections_.grid().size},
                          .sart = request_.sart,
                          .penalties = request_.penalties};
    problem.penalties.laplacian /= solved.spacing.x * solved.spacing.x;
    const int64_t weights = (has_pixel_weights() ? pixels : 0) + (penalty_weights_ ? voxels : 0) + (mask_ ? voxels : 0);
    // The projector copies the volume, and momentum takes two more copies.
    const int64_t solving = problem.scratch_size() + (has_momentum() ? 3 : 1) * voxels;
    const int64_t smoothing = request_.sart_variation > 0 ? (ct::variation_copies + 1) * voxels : 0;
    require_within(
        limits, {4 * (pixels + weights + problem.state_size() + std::max(solving, smoothing)) + rays_->bytes(), 0},
        solved_->has_margins() ? "the volume, its margins (see --overhang), the views and their working copies"
                               : "the volume, the views and their working copies");
    const ct::Projector projector(backend, limits, projections_.geometry(), projections_.grid(), solved,
                                  rays_->read(workspace));
    problem.scan = projector.part({0, projections_.grid().size[2]});
    std::vector<std::vector<float>> inputs;
    IterationState state(problem, has_momentum());
    problem.state = state.of_solver();
    {
      const HostStage stage(monitor, "read");
      read_inputs(workspace, inputs, problem);
      if (!state.load(workspace) && start_) read_with_margins(*start_, workspace, problem.state.first(voxels));
    }
    const std::unique_ptr<Backend> host = cpu::make_backend();
    const auto start_solver = [&] {
      if (is_linear()) return ct::host_solver(problem, projector, *host);
      std::unique_ptr<ct::Solver> solver = ct::device_solver(problem, backend, limits.memory.device);
      if (solver) return solver;
      if (backend.is_gpu() && !std::exchange(has_shrunk_, true)) monitor.shrank_to_fit_device();
      return ct::host_solver(problem, projector, *host, {request_.momentum_subsets, state.done(), state.velocity()});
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
    iterate(start_solver, watch, state, units, workspace, limits, monitor);
  }

 private:
  Grid gantry_grid() const { return rotated(grid(), to_gantry_); }
  bool has_pixel_weights() const { return pixel_weights_ || (redundancy_ && redundancy_->varies_by_row()); }

  void set_least_divisors(SartOptions& sart) {
    const double voxel = std::min({grid().spacing.x, grid().spacing.y, grid().spacing.z});
    outline_.findings.corrects_first_release |= !request_.least_divisor && voxel < 0.01;
    // The weights of the voxel-based backprojector are no lengths.
    const bool counts_views = request_.projector.choice.backward == ct::Backprojection::voxel_based;
    sart.least_length = request_.least_divisor.value_or(sart.least_length * voxel);
    sart.least_coverage = request_.least_divisor.value_or(sart.least_coverage * (counts_views ? 1 : voxel));
  }

  /// Every process finds the same one.
  const SolvedVolume& solved_volume(const Workspace& workspace, Monitor& monitor) {
    if (solved_) return *solved_;
    const HostStage stage(monitor, "read");
    extent_.emplace(projections_.views(workspace), projections_.geometry());
    // A mask or clip images say themselves where the object is.
    const bool is_bounded = mask_ || rays_->bytes() > 0;
    return solved_.emplace(gantry_grid(), *extent_,
                           !request_.solves_overhang ? Overhang::ignored
                           : is_bounded              ? Overhang::warned_of
                                                     : Overhang::solved);
  }

  void study_inputs(const Workspace& workspace, Monitor& monitor) override {
    solved_volume(workspace, monitor).announce(monitor);
    const Size3& size = solved_->grid().size;
    outline_.findings.details["solved_voxels"] = size[0] * size[1] * size[2];
    if (pixel_weights_ || penalty_weights_) return;  // They set a scale of their own.
    const double attenuation = extent_->mean_attenuation();
    const std::optional<std::string> warning =
        request_.sart ? ct::warning_of_denoising(request_.sart_variation, attenuation)
                      : ct::warning_of_penalties(request_.penalties, projections_.geometry(), projections_.grid(),
                                                 grid(), attenuation);
    if (warning) monitor.warn(*warning);
  }

  void read_with_margins(InputVolume& input, const Workspace& workspace, std::span<float> voxels) const {
    input.read(workspace, voxels.first(grid().samples()));
    solved_->spread(voxels);
  }

  bool has_momentum() const { return request_.momentum_subsets > 1; }

  bool is_linear() const {
    return !request_.sart && ct::needs_linear_solver(request_.penalties, request_.projector.choice, grid());
  }

  void iterate(const std::function<std::unique_ptr<ct::Solver>()>& start_solver,
               const std::function<void()>& after_each, IterationState& state, Range units, const Workspace& workspace,
               const Limits& limits, Monitor& monitor) {
    const std::span<float> volume = state.of_solver().first(solved_->grid().samples());
    std::unique_ptr<ct::Solver> solver;
    const auto fetch = [&](std::span<float> part) {
      if (solver) solver->save(std::ssize(part));
    };
    const auto write_volume = [&](const Path& path) {
      fetch(volume);
      const HostStage stage(monitor, "write");
      solved_->write(volume, ImageWriter(workspace.staged(path), grid()));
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
        ct::reduce_variation(solved_->grid().size, request_.sart_variation, request_.sart->positive, volume);
      }
      after_each();
      if (request_.snapshots.contains(state.done())) write_volume(request_.snapshots.at(state.done()));
    };
    const auto has_room = [&] {
      const int64_t needed = state.bytes() + (outline_.disk.most - outline_.disk.least) + 4 * grid().samples();
      if (free_bytes(workspace.folder()).value_or(needed) >= needed) return true;
      monitor.warn(
          fmt::format("the disk has no space for the {} of a checkpoint, so an interruption would lose the iterations",
                      format_bytes(state.bytes())));
      return false;
    };
    // Checkpoints take a tenth of the time. The first is expected to go at a gigabyte a second.
    double checkpoint_interval = 10 * 1e-9 * static_cast<double>(state.bytes());
    Stopwatch unsaved;
    for (int64_t unit = units.begin, reported = unit; unit < units.end; ++unit) {
      while (state.done() <= unit) iterate_once();
      monitor.advance(1);
      if (unit + 1 == request_.iterations) {
        write_volume(request_.output.path);
      } else if (unit + 1 < units.end &&
                 !(limits.may_continue && unsaved.seconds() >= checkpoint_interval && has_room())) {
        continue;
      } else {
        const Stopwatch clock;
        fetch(state.of_solver());
        const HostStage stage(monitor, "write");
        state.store(workspace);
        checkpoint_interval = std::max(checkpoint_interval, 10 * clock.seconds());
      }
      monitor.finished({std::exchange(reported, unit + 1), unit + 1});
      unsaved = {};
    }
  }

  void check_inputs(const Workspace& workspace, Monitor& monitor) override {
    projections_.check(workspace, monitor);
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
    const std::span<float> pixel_weights = held.emplace_back(has_pixel_weights() ? problem.pixels() : 0, 1.0F);
    if (pixel_weights_) pixel_weights_->read(workspace, pixel_weights);
    const Source& source = projections_.views(workspace);
    const Size3& size = source.grid().size;
    parallel_for(size[2], [&](int64_t view) {
      const auto own = [&](std::span<float> stack) {
        const int64_t count = std::ssize(stack) / size[2];
        return stack.subspan(view * count, count);
      };
      source.read(view, {0, size[1]}, own(measured));
      if (redundancy_) redundancy_->weigh(view, {0, size[1]}, own(columns), own(pixel_weights));
    });
    const auto read = [&](std::optional<InputVolume>& input) -> std::span<const float> {
      if (!input) return {};
      read_with_margins(*input, workspace, held.emplace_back(problem.voxels()));
      return held.back();
    };
    problem.measured = measured;
    problem.column_weights = columns;
    problem.pixel_weights = pixel_weights;
    problem.penalty_weights = read(penalty_weights_);
    problem.mask = read(mask_);
  }

  IterativeRequest request_;
  Projections projections_;
  Mat3 to_gantry_;
  std::optional<InputVolume> start_, pixel_weights_, penalty_weights_, mask_;
  std::optional<ProjectorInputs> rays_;
  std::optional<ct::Redundancy> redundancy_;
  std::optional<ct::ObjectExtent> extent_;
  std::optional<SolvedVolume> solved_;
  bool has_shrunk_ = false;
};

}  // namespace

std::unique_ptr<Job> make_job(const IterativeRequest& request) { return std::make_unique<IterativeJob>(request); }

}  // namespace twinvox

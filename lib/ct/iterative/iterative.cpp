#include "ct/iterative/iterative.h"

#include "backend/require_within.h"
#include "core/parallel.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/geometry.h"
#include "ct/iterative/penalties.h"

namespace twinvox::ct {
namespace {

constexpr const char* state_record = "iterations";
/// Checkpoints take a tenth of the time. The first is expected to go at a gigabyte a second.
constexpr double work_per_checkpoint = 10, checkpoint_bytes_per_second = 1e9;
/// A misfit that has grown this much beyond its least is no longer a ripple.
constexpr double diverging_misfit_ratio = 1.5;

/// Whether the voxels of one grid are within a tenth of their size of those of another of the same size.
bool lies_on(const Grid& grid, const Grid& other) {
  const Vec3 size = to_vector(other.size);
  return std::ranges::all_of(std::array<Vec3, 4>{{{}, {size.x, 0, 0}, {0, size.y, 0}, {0, 0, size.z}}},
                             [&](const Vec3& index) {
                               return norm(grid.position(index) - other.position(index)) < 0.1 * norm(other.spacing);
                             });
}

}  // namespace

/// All that one iteration hands to the next: the solver's state, and then with momentum the velocity.
class Iterative::State {
 public:
  State(const SolverProblem& problem, bool has_momentum)
      : solver_floats_(problem.state_size()),
        buffer_(solver_floats_ + (has_momentum ? problem.voxels() : 0)),
        vectors_(buffer_.data(), buffer_.bytes() / sizeof(float)) {}

  std::span<float> of_solver() const { return vectors_.first(solver_floats_); }
  std::span<float> velocity() const { return vectors_.subspan(solver_floats_); }
  int64_t bytes() const { return buffer_.bytes(); }

  /// False, leaving zeros, unless the store holds a state of this size.
  bool load(const Store& store) {
    const std::optional<Record> record = store.load(state_record);
    if (!record || record->arrays.at("vectors").bytes != bytes()) return false;
    record->get("iterations", done);
    record->get("vectors", vectors_);
    return true;
  }
  void save(Store& store) const {
    Record record;
    record.put("iterations", done);
    record.put("vectors", vectors_);
    store.save(state_record, record);
  }

  int64_t done = 0;

 private:
  int64_t solver_floats_;
  PageBuffer buffer_;
  std::span<float> vectors_;
};

Iterative::Iterative(Scan& scan, const IterativeSettings& settings, ProjectorInputs rays, const IterativeImages& images,
                     Sink& volume, std::map<int64_t, Sink*> snapshots, Findings& findings)
    : scan_(scan),
      settings_(settings),
      rays_(std::move(rays)),
      images_(images),
      volume_(volume),
      snapshots_(std::move(snapshots)),
      findings_(findings),
      to_gantry_(scan.to_gantry(settings.position, findings)) {
  volume.set_layout(images.start ? images.start->grid() : settings.volume, 1);
  for (const auto& [iteration, sink] : snapshots_) sink->set_layout(grid(), 1);
  outline_.units = settings.iterations;
  rays_.check(scan.geometry(), scan.geometry_name(), scan.grid(), grid(), outline_, findings);
  check_seen(scan.geometry(), scan.grid(), rotated(grid(), to_gantry_));
  if (settings_.sart) set_least_divisors(*settings_.sart);
  if (has_momentum()) move_to_cpu(outline_, "--reset_nesterov above 1");
  if (settings.penalties.variation > 0 && is_linear()) {
    throw InputError("--tv does not go with {}", rays_.choice().is_matched()
                                                     ? "--gamma unless the voxels are cubes; leave out one of them"
                                                     : "unlike projectors; give --fp and --bp the same name");
  }
  check_images();
  if (settings.displaced_weights) choose_redundancy();
}

void Iterative::set_least_divisors(SartOptions& sart) {
  const double voxel = std::min({grid().spacing.x, grid().spacing.y, grid().spacing.z});
  findings_.corrects_first_release |= !settings_.least_divisor && voxel < 0.01;  // Its limits were not in voxels.
  // The weights of the voxel-based backprojector are no lengths.
  const bool counts_views = rays_.choice().backward == Backprojection::voxel_based;
  sart.least_length = settings_.least_divisor.value_or(sart.least_length * voxel);
  sart.least_coverage = settings_.least_divisor.value_or(sart.least_coverage * (counts_views ? 1 : voxel));
}

void Iterative::check_images() const {
  if (images_.pixel_weights) require_size(*images_.pixel_weights, scan_.grid().size, "the projections have");
  for (const Source* image : {images_.penalty_weights, images_.mask}) {
    if (image == nullptr) continue;
    require_size(*image, grid().size, "the volume has");
    if (lies_on(image->grid(), grid())) continue;
    findings_.warn("{} has another spacing, origin or direction than the volume, and is applied voxel by voxel",
                   image->name());
  }
}

void Iterative::choose_redundancy() {
  if (has_other_axis(scan_.geometry())) {
    findings_.note("Displaced-detector weighting: none (the scan does not turn about y)");
    return;
  }
  if (scan_.geometry().cylinder_radius != 0)
    throw InputError("{} has a cylindrical detector; add --nodisplaced", scan_.geometry_name());
  redundancy_.emplace(scan_.geometry(), scan_.grid(),
                      RedundancyOptions{.displaced = DisplacedWeights::basic, .parker = false, .is_iterative = true},
                      findings_);
  if (settings_.sart && settings_.sart->relaxation > 1 && redundancy_->is_displaced())
    throw InputError("a displaced detector's weights reach 2, so SART diverges with --lambda above 1; lower it");
}

void Iterative::prepare(const Context& context) {
  scan_.prepare(context);
  rays_.check_clips();
  if (images_.start) check_samples(*images_.start);
  for (const Source* weights : {images_.pixel_weights, images_.penalty_weights, images_.mask}) {
    if (weights != nullptr) check_samples(*weights, 0);
  }

  solved_volume(context).announce(context.monitor);
  findings_.details["solved_voxels"] = solved_->grid().samples();
  if (images_.pixel_weights || images_.penalty_weights) return;  // They set a scale of their own.
  const double attenuation = extent_->mean_attenuation();
  const std::optional<std::string> warning =
      settings_.sart ? warning_of_denoising(settings_.sart_variation, attenuation)
                     : warning_of_penalties(settings_.penalties, scan_.geometry(), scan_.grid(), grid(), attenuation);
  if (warning) context.monitor.warn(*warning);
}

const SolvedVolume& Iterative::solved_volume(const Context& context) {
  if (solved_) return *solved_;
  const HostStage stage(context.monitor, "read");
  extent_.emplace(scan_.views(context.store), scan_.geometry());
  // A mask or clip images say themselves where the object is.
  const bool is_bounded = images_.mask || rays_.is_clipped();
  return solved_.emplace(rotated(grid(), to_gantry_), *extent_,
                         !settings_.solves_overhang ? Overhang::ignored
                         : is_bounded               ? Overhang::warned_of
                                                    : Overhang::solved);
}

void Iterative::require_memory(const SolverProblem& problem, const Limits& limits) const {
  const int64_t pixels = problem.pixels(), voxels = problem.voxels();
  const int64_t weights =
      (has_pixel_weights() ? pixels : 0) + (images_.penalty_weights ? voxels : 0) + (images_.mask ? voxels : 0);
  // The projector copies the volume, and momentum takes two more copies.
  const int64_t solving = problem.scratch_size() + (has_momentum() ? 3 : 1) * voxels;
  const int64_t smoothing = settings_.sart_variation > 0 ? (variation_copies + 1) * voxels : 0;
  require_within(limits,
                 {4 * (pixels + weights + problem.state_size() + std::max(solving, smoothing)) + rays_.bytes(), 0},
                 solved_->has_margins() ? "the volume, its margins (see --overhang), the views and their working copies"
                                        : "the volume, the views and their working copies");
}

void Iterative::read_with_margins(const Source& image, std::span<float> voxels) const {
  image.read_volume(0, voxels.first(grid().samples()));
  solved_->spread(voxels);
}

void Iterative::read_inputs(const Store& store, std::vector<std::vector<float>>& held, SolverProblem& problem) {
  const std::span<float> measured = held.emplace_back(problem.pixels());
  const std::span<float> columns = held.emplace_back(problem.scan.stack[0] * problem.scan.stack[2], 1.0F);
  const std::span<float> pixel_weights = held.emplace_back(has_pixel_weights() ? problem.pixels() : 0, 1.0F);
  if (images_.pixel_weights) images_.pixel_weights->read_volume(0, pixel_weights);
  const Source& source = scan_.views(store);
  const Size3& size = source.grid().size;
  parallel_for(size[2], [&](int64_t view) {
    const auto own = [&](std::span<float> stack) {
      const int64_t count = std::ssize(stack) / size[2];
      return stack.subspan(view * count, count);
    };
    source.read(view, {0, size[1]}, own(measured));
    if (redundancy_) redundancy_->weigh(view, {0, size[1]}, own(columns), own(pixel_weights));
  });
  const auto read = [&](const Source* image) -> std::span<const float> {
    if (image == nullptr) return {};
    read_with_margins(*image, held.emplace_back(problem.voxels()));
    return held.back();
  };
  problem.measured = measured;
  problem.column_weights = columns;
  problem.pixel_weights = pixel_weights;
  problem.penalty_weights = read(images_.penalty_weights);
  problem.mask = read(images_.mask);
}

void Iterative::compute(Range units, const Context& context) {
  const Grid& solved = solved_volume(context).grid();
  const auto& [x, y, z] = solved.size;
  SolverProblem problem{.scan = {.frame = {.size = {x, y, z}}, .stack = scan_.grid().size},
                        .sart = settings_.sart,
                        .penalties = settings_.penalties};
  problem.penalties.laplacian /= solved.spacing.x * solved.spacing.x;
  require_memory(problem, context.limits);

  const Projector projector(context.backend, context.limits, scan_.geometry(), scan_.grid(), solved, rays_.read());
  problem.scan = projector.part({0, scan_.grid().size[2]});
  std::vector<std::vector<float>> inputs;
  State state(problem, has_momentum());
  problem.state = state.of_solver();
  {
    const HostStage stage(context.monitor, "read");
    read_inputs(context.store, inputs, problem);
    if (!state.load(context.store) && images_.start)
      read_with_margins(*images_.start, problem.state.first(problem.voxels()));
  }
  iterate(problem, projector, state, units, context);
}

std::unique_ptr<Solver> Iterative::start_solver(const SolverProblem& problem, const Projector& projector,
                                                const State& state, const Context& context) {
  if (is_linear()) return host_solver(problem, projector, *host_);
  if (auto solver = device_solver(problem, context.backend, context.limits.memory.device)) return solver;
  if (context.backend.is_gpu() && !std::exchange(has_shrunk_, true)) context.monitor.shrank_to_fit_device();
  return host_solver(problem, projector, *host_, {settings_.momentum_subsets, state.done, state.velocity()});
}

void Iterative::iterate(const SolverProblem& problem, const Projector& projector, State& state, Range units,
                        const Context& context) {
  Monitor& monitor = context.monitor;
  const std::span<float> volume = state.of_solver().first(problem.voxels());
  std::unique_ptr<Solver> solver;
  const auto fetch = [&](std::span<float> part) {
    if (solver) solver->save(std::ssize(part));
  };
  const auto write_volume = [&](const Sink& sink) {
    fetch(volume);
    const HostStage stage(monitor, "write");
    solved_->write(volume, sink);
  };

  // Momentum has no bound below which it is sure to converge.
  double least_misfit = has_momentum() ? sampled_misfit(problem, projector) : 0;
  const auto watch_misfit = [&] {
    const double misfit = sampled_misfit(problem, projector);
    least_misfit = std::min(least_misfit, misfit);
    if (misfit <= diverging_misfit_ratio * least_misfit) return;
    monitor.warn(
        "the volume fits the views worse than it did, so SART may diverge; lower --reset_nesterov or --lambda");
  };

  const auto iterate_once = [&] {
    if (!solver) solver = start_solver(problem, projector, state, context);
    if (state.done == 0 && images_.start) solver->project_start();
    const Stopwatch clock;
    solver->iterate();
    ++state.done;
    monitor.add_seconds("iterate", clock.seconds());
    if (settings_.sart && settings_.sart_variation > 0) {
      fetch(volume);
      solver.reset();  // The next starts from the host's volume.
      const HostStage stage(monitor, "tv");
      reduce_variation(solved_->grid().size, settings_.sart_variation, settings_.sart->positive, volume);
    }
    if (has_momentum()) watch_misfit();
    if (snapshots_.contains(state.done)) write_volume(*snapshots_.at(state.done));
  };

  const auto has_room = [&] {
    if (context.store.has_room_for(state.bytes() + 4 * grid().samples())) return true;
    monitor.warn(
        fmt::format("the disk has no space for the {} of a checkpoint, so an interruption would lose the iterations",
                    format_bytes(state.bytes())));
    return false;
  };

  double checkpoint_seconds = static_cast<double>(state.bytes()) / checkpoint_bytes_per_second;
  Stopwatch unsaved;
  for (int64_t unit = units.begin, reported = unit; unit < units.end; ++unit) {
    while (state.done <= unit) iterate_once();
    monitor.advance(1);
    const bool is_due = context.limits.may_continue && unsaved.seconds() >= work_per_checkpoint * checkpoint_seconds;
    if (unit + 1 == settings_.iterations) {
      write_volume(volume_);
    } else if (unit + 1 < units.end && !(is_due && has_room())) {
      continue;
    } else {
      const Stopwatch clock;
      fetch(state.of_solver());
      const HostStage stage(monitor, "write");
      state.save(context.store);
      checkpoint_seconds = std::max(checkpoint_seconds, clock.seconds());
    }
    monitor.finished({std::exchange(reported, unit + 1), unit + 1});
    unsaved = {};
  }
}

bool Iterative::resume(const RangeSet& finished, const Store& store) {
  int64_t done = 0;
  if (const std::optional<Record> record = store.load(state_record)) record->get("iterations", done);
  return finished.count() == settings_.iterations || (done >= finished.count() && done <= settings_.iterations);
}

Box Iterative::written_by(Range units, const Sink& sink) const {
  int64_t written_after = settings_.iterations;
  for (const auto& [iteration, snapshot] : snapshots_) written_after = snapshot == &sink ? iteration : written_after;
  return planes_of(grid().size, {0, units.contains(written_after - 1) ? grid().size[2] : 0});
}

}  // namespace twinvox::ct

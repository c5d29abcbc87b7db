#include "ct/iterative/iterative.h"

#include <numeric>

#include "core/text.h"
#include "ct/calibrate/calibrate.h"
#include "ct/iterative/subsets.h"

namespace twinvox::ct {
namespace {

constexpr const char* convergence_record = "convergence";
/// Checkpoints take a tenth of the time. The first is expected to go at a gigabyte a second.
constexpr double work_per_checkpoint = 10, checkpoint_bytes_per_second = 1e9;
/// A misfit that has grown this much beyond its least is no longer a ripple.
constexpr double diverging_misfit_ratio = 1.5;
/// Of the highest line integrals. Below it lies air, whose level is often a little wrong.
constexpr double shadow_share = 0.1;
/// Voxels leave about this share of edge_error() unexplained in the views of an object with sharp edges.
constexpr double usual_edge_share = 0.25;
/// Beyond both of these, MBIR's residual is owed neither to noise nor to coarse voxels.
constexpr double suspect_residual = 0.1, suspect_misfit_sigmas = 3;

/// Whether the voxels of one grid are within a tenth of their size of those of another of the same size.
bool lies_on(const Grid& grid, const Grid& other) {
  const Vec3 size = to_vector(other.size);
  return std::ranges::all_of(std::array<Vec3, 4>{{{}, {size.x, 0, 0}, {0, size.y, 0}, {0, 0, size.z}}},
                             [&](const Vec3& index) {
                               return norm(grid.position(index) - other.position(index)) < 0.1 * norm(other.spacing);
                             });
}

}  // namespace

Iterative::Iterative(Scan& scan, const IterativeSettings& settings, ProjectorInputs rays, const IterativeImages& images,
                     Sink& volume, std::map<int64_t, Sink*> snapshots, Findings& findings)
    : scan_(scan),
      settings_(settings),
      rays_(std::move(rays)),
      images_(images),
      volume_(volume),
      snapshots_(std::move(snapshots)),
      findings_(findings),
      placed_(scan, settings, true, findings) {
  outline_.units = settings.iterations;
  outline_.takes_partners = true;
  Findings premature;
  settle_geometry(placed_.is_provisional() ? premature : findings);
  rays_.check(geometry(), scan.geometry_name(), scan.grid(), placed_.in_gantry(grid()), outline_, findings);
  // The first release's limits were not in voxels.
  findings.corrects_first_release |= settings.sart && !settings.least_divisor && smallest_spacing(grid()) < 0.01;
  if (settings.penalties.variation > 0 && needs_linear_solver(settings.penalties, rays_.choice(), grid())) {
    throw InputError("--tv does not go with {}", rays_.choice().is_matched()
                                                     ? "--gamma unless the voxels are cubes; leave out one of them"
                                                     : "unlike projectors; give --fp and --bp the same name");
  }
}

void Iterative::settle_geometry(Findings& findings) {
  volume_.set_layout(grid(), 1);
  for (const auto& [iteration, sink] : snapshots_) sink->set_layout(grid(), 1);
  check_seen(geometry(), scan_.grid(), placed_.in_gantry(grid()));
  if (placed_.is_provisional()) return;
  check_images(findings);
  if (settings_.displaced_weights) choose_redundancy(findings);
}

void Iterative::adopt_calibration(const Store& store) {
  placed_.adopt_calibration(store);
  Findings said_before;
  settle_geometry(said_before);
}

std::optional<SartOptions> Iterative::sart_options() const {
  std::optional<SartOptions> sart = settings_.sart;
  if (!sart) return sart;
  const double voxel = smallest_spacing(grid());
  // The weights of the voxel-based backprojector are no lengths.
  const bool counts_views = rays_.choice().backward == Backprojection::voxel_based;
  sart->least_length = settings_.least_divisor.value_or(sart->least_length * voxel);
  sart->least_coverage = settings_.least_divisor.value_or(sart->least_coverage * (counts_views ? 1 : voxel));
  return sart;
}

void Iterative::check_images(Findings& findings) const {
  if (images_.pixel_weights) require_size(*images_.pixel_weights, scan_.grid().size, "the projections have");
  for (const Source* image : {images_.start, images_.penalty_weights, images_.mask}) {
    if (image == nullptr) continue;
    if (!lies_on(image->grid(), grid()) && lies_on(image->grid(), placed_.given_grid()))
      throw InputError("the volume is to be stored in axial slices, and {} is not; give --no-axial", image->name());
    require_size(*image, grid().size, "the volume has");
    if (lies_on(image->grid(), grid())) continue;
    findings.warn("{} has another spacing, origin or direction than the volume, and is applied voxel by voxel",
                  image->name());
  }
}

// The weights only hasten convergence, so a scan that they do not suit goes without.
void Iterative::choose_redundancy(Findings& findings) {
  if (!scan_.turns_about_axis())
    return findings.note("Displaced-detector weighting: none (no rigid detector turns about one axis)");
  if (geometry().cylinder_radius != 0)
    return findings.note("Displaced-detector weighting: none (the detector is a cylinder)");
  try {
    redundancy_.emplace(geometry(), scan_.grid(),
                        RedundancyOptions{.displaced = DisplacedWeights::basic, .parker = false, .is_iterative = true},
                        findings);
  } catch (const InputError&) {
    // With RTK's parameters, a detector that misses the axis is nearly always a slip in its offset or its origin.
    if (!scan_.has_frame_of_its_own()) throw;
    return findings.note("Displaced-detector weighting: none (the detector misses the axis, or changes sides)");
  }
  if (settings_.sart && settings_.sart->relaxation > 1 && redundancy_->is_displaced())
    throw InputError("a displaced detector's weights reach 2, so SART diverges with --lambda above 1; lower it");
}

void Iterative::prepare(const Context& context) {
  Monitor& monitor = context.monitor;
  scan_.prepare(context);
  rays_.check_clips();
  if (images_.start) check_samples(*images_.start);
  for (const Source* weights : {images_.pixel_weights, images_.penalty_weights, images_.mask}) {
    if (weights != nullptr) check_samples(*weights, 0);
  }
  if (settings_.calibrate) {
    placed_.calibrate(context, findings_);
    Findings late;
    settle_geometry(late);
    announce_late(late, findings_, monitor);
  }

  examine_views(context);
  solved_->announce(monitor);
  findings_.details["solved_voxels"] = solved_->grid().samples();
  if (settings_.mbir) {
    const double at_highest = noise_.deviation * std::exp(noise_.growth * noise_.highest / 2);
    monitor.note(fmt::format("Noise: {:.2g} in air, and {:.2g} at a line integral of {:.3g}", noise_.deviation,
                             at_highest, noise_.highest));
    findings_.details.insert({{"noise_in_air", noise_.deviation}, {"noise_growth", noise_.growth}});
  }
  if (images_.pixel_weights || images_.penalty_weights) return;  // They set a scale of their own.
  const double attenuation = extent_->mean_attenuation();
  const std::optional<std::string> warning =
      settings_.sart ? warning_of_denoising(settings_.sart->variation, attenuation)
                     : warning_of_penalties(settings_.penalties, geometry(), scan_.grid(), grid(), attenuation);
  if (warning) monitor.warn(*warning);
}

void Iterative::examine_views(const Context& context) {
  if (solved_) return;
  const HostStage stage(context.monitor, "read");
  const Source& views = scan_.views(context.store);
  extent_.emplace(views, geometry(), scan_.turns_about_axis());
  if (settings_.mbir) {
    noise_ = measure_noise(views, scan_.holds_counts());
    noise_.model_error = usual_edge_share * edge_error();
  }
  // A mask or clip images say themselves where the object is.
  const bool is_bounded = images_.mask || rays_.is_clipped();
  const Grid wanted = placed_.in_gantry(grid());
  solved_.emplace(wanted, *extent_,
                  !settings_.solves_overhang ? Overhang::ignored
                  : is_bounded               ? Overhang::warned_of
                                             : Overhang::solved,
                  axis_along_columns(geometry(), scan_.grid(), wanted));
}

double Iterative::edge_error() const {
  return extent_->mean_attenuation() * std::cbrt(std::abs(determinant(grid().steps())));
}

void Iterative::write(std::span<const float> voxels, const Sink& sink) const {
  const Box whole = planes_of(grid().size, {0, grid().size[2]});
  solved_->write(voxels, [&](int64_t offset, std::span<float> part) {
    placed_.change_values(whole, offset, part);
    sink.write(whole, offset, part);
  });
}

void Iterative::compute(Range units, const Context& context) {
  if (placed_.is_provisional()) adopt_calibration(context.store);
  examine_views(context);
  const Grid solved = solved_->grid();
  const auto& [x, y, z] = solved.size;
  SolverProblem problem{.scan = {.frame = {.size = {x, y, z}}, .stack = scan_.grid().size},
                        .sart = sart_options(),
                        .penalties = settings_.penalties,
                        .mbir = settings_.mbir};
  problem.penalties.laplacian /= solved.spacing.x * solved.spacing.x;
  std::vector<int64_t> order(geometry().views.size());
  std::iota(order.begin(), order.end(), 0);
  Geometry ordered = geometry();
  if (problem.mbir) {
    InterleavedViews interleaved = interleave_views(geometry(), scan_.grid(), solved);
    order = std::move(interleaved.views);
    problem.mbir->subsets = std::move(interleaved.subsets);
    problem.mbir->noise = noise_.deviation;
    problem.mbir->edge_error = edge_error();
    problem.mbir->shadow = shadow_share * noise_.highest;
    for (size_t place = 0; place < order.size(); ++place) ordered.views[place] = geometry().views[order[place]];
  }
  VectorMemory memory = memory_for(problem, context);
  Context rest = context;
  rest.limits = memory.limits_left();

  const Projector projector(context.backend, rest.limits, ordered, scan_.grid(), solved, rays_.read(),
                            context.partners);
  problem.scan = projector.part({0, scan_.grid().size[2]});
  problem.state = memory.take(problem.state_size());
  problem.scratch = memory.take(problem.scratch_size());
  SolverState state(problem, solved_->second_axis());
  const bool is_resumed = [&] {
    const HostStage stage(context.monitor, "read");
    return state.load(context.store);
  }();
  // In memory, only the volume has been touched so far.
  if (!memory.is_on_disk()) rest.limits.memory.host = context.limits.memory.host - 4 * problem.voxels();
  if (!is_resumed) {
    set_start(state.volume(), rest);
    problem.nonzero_floats = images_.start || settings_.mbir ? problem.voxels() : 0;
    // A start has touched the volume's pages. Otherwise copying from a GPU would take them one by one.
    if (problem.nonzero_floats == 0 && context.backend.is_gpu() && !memory.is_on_disk())
      host_->loops("iterate").for_each(problem.voxels(), Fill{0, state.volume().data()});
  }
  {
    const HostStage stage(context.monitor, "read");
    read_inputs(context.store, order, memory, problem);
  }
  iterate(problem, projector, state, units, context);
}

std::unique_ptr<Solver> Iterative::start_solver(const SolverProblem& problem, const Projector& projector,
                                                const Context& context) {
  if (auto solver = device_solver(problem, projector, context.backend, context.limits.memory.device)) {
    if (!context.partners.empty())
      context.monitor.note(
          "GPUs: only the first is used, since it holds all the vectors, and that is faster than sharing");
    return solver;
  }
  if (!context.partners.empty()) {
    context.monitor.note(
        fmt::format("GPUs: {} share each projection, and the host holds the vectors", context.partners.size() + 1));
  }
  if (context.backend.is_gpu() && !std::exchange(has_shrunk_, true)) context.monitor.shrank_to_fit_device();
  return host_solver(problem, projector, *host_, context.monitor);
}

void Iterative::iterate(const SolverProblem& problem, const Projector& projector, SolverState& state, Range units,
                        const Context& context) {
  Monitor& monitor = context.monitor;
  SolverProgress& progress = state.progress;
  const std::unique_ptr<Solver> solver = start_solver(problem, projector, context);
  const auto write_volume = [&](const Sink& sink) {
    solver->save(problem.voxels());
    const HostStage stage(monitor, "write");
    write(state.volume(), sink);
  };

  // Momentum has no bound below which it is sure to converge.
  const bool has_momentum = problem.sart && problem.sart->has_momentum();
  double least_misfit = has_momentum ? solver->sampled_misfit() : 0;
  const auto watch_misfit = [&] {
    const double misfit = solver->sampled_misfit();
    least_misfit = std::min(least_misfit, misfit);
    if (misfit <= diverging_misfit_ratio * least_misfit) return;
    monitor.warn(
        "the volume fits the views worse than it did, so SART may diverge; lower --reset_nesterov or --lambda");
  };

  const auto iterate_once = [&] {
    if (progress.iterations == 0 && images_.start) solver->project_start();
    const Stopwatch clock;
    solver->iterate(progress);
    solver->wait();
    monitor.add_seconds("iterate", clock.seconds());
    if (problem.sart && problem.sart->variation > 0) {
      const Stopwatch denoising;
      solver->denoise();
      solver->wait();
      monitor.add_seconds("tv", denoising.seconds());
    }
    if (has_momentum) watch_misfit();
    if (problem.mbir) {
      monitor.note(fmt::format("Iteration {}: residual {:.4g}%, change {:.2g}%", progress.iterations,
                               100 * progress.residuals.back(), 100 * progress.changes.back()));
    }
    if (snapshots_.contains(progress.iterations)) write_volume(*snapshots_.at(progress.iterations));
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
    while (progress.iterations <= unit && progress.has_converged == 0) iterate_once();
    monitor.advance(1);
    const bool is_due = context.limits.may_continue && progress.has_converged == 0 &&
                        unsaved.seconds() >= work_per_checkpoint * checkpoint_seconds;
    if (unit + 1 == settings_.iterations) {
      write_volume(volume_);
      if (problem.mbir) context.store.save(convergence_record, record_of(progress));
    } else if (unit + 1 < units.end && !(is_due && has_room())) {
      continue;
    } else {
      const Stopwatch clock;
      solver->save(problem.state_size());
      const HostStage stage(monitor, "write");
      state.save(context.store);
      checkpoint_seconds = std::max(checkpoint_seconds, clock.seconds());
    }
    monitor.finished({std::exchange(reported, unit + 1), unit + 1});
    unsaved = {};
  }
}

void Iterative::finish(const Context& context) {
  if (!settings_.mbir) return;
  const SolverProgress progress = progress_in(context.store.require(convergence_record));
  findings_.details.insert({{"iterations", progress.iterations},
                            {"converged", progress.has_converged != 0},
                            {"residuals", progress.residuals},
                            {"changes", progress.changes}});
  if (progress.has_converged != 0) {
    if (progress.residuals.back() < suspect_residual || progress.misfit < suspect_misfit_sigmas * noise_.in_air())
      return;
    return context.monitor.warn(fmt::format(
        "the volume leaves {:.0f}% of the views unexplained, far more than their noise. Check the geometry (see "
        "--calibrate) and the open beam, or lower --strength",
        100 * progress.residuals.back()));
  }
  context.monitor.warn(
      fmt::format("the volume had not converged after {}, the last of which changed it by {:.2g}%; raise --niterations",
                  counted(progress.iterations, "iteration"), 100 * progress.changes.back()));
}

bool Iterative::resume(const RangeSet& finished, const Store& store) {
  if (settings_.calibrate && holds_calibration(store)) adopt_calibration(store);  // The grid may depend on it.
  if (settings_.mbir && finished.count() == settings_.iterations) return store.load(convergence_record).has_value();
  const int64_t done = SolverState::iterations_in(store);
  return finished.count() == settings_.iterations || (done >= finished.count() && done <= settings_.iterations);
}

Box Iterative::written_by(Range units, const Sink& sink) const {
  int64_t written_after = settings_.iterations;
  for (const auto& [iteration, snapshot] : snapshots_) written_after = snapshot == &sink ? iteration : written_after;
  return planes_of(grid().size, {0, units.contains(written_after - 1) ? grid().size[2] : 0});
}

}  // namespace twinvox::ct

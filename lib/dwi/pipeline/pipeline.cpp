#include "dwi/pipeline/pipeline.h"

#include <algorithm>
#include <numeric>

#include "backend/require_within.h"
#include "dwi/cleaning/noise_map.h"
#include "dwi/fieldmap/placing.h"

namespace twinvox {
namespace {

EddyProblem problem_of(const DwiSession& session, const EddySettings& settings) {
  EddyProblem problem(session.scans(), or_single_slices(session.slice_groups(), session.grid().size.z), settings,
                      session.has_field());
  problem.runs.clear();
  for (size_t series = 0; series < session.series().size() && session.series()[series].is_kept; ++series) {
    AcquisitionRun& run = problem.runs.emplace_back();
    run.name = session.series()[series].image->name();
    run.volumes.resize(session.series()[series].scans.size());
    std::iota(run.volumes.begin(), run.volumes.end(), session.first_volume_of(series));
  }
  return problem;
}

}  // namespace

bool allows_movement_within_volumes(const DwiSession& session) {
  const auto is_across_slices = [](const Encoding& scan) { return scan.axis == 2; };
  return !session.slice_groups().empty() && std::ranges::none_of(session.scans(), is_across_slices);
}

WithinVolumeSettings usual_within_volume_settings(int64_t order) {
  constexpr size_t iterations = 5;
  return {.order = order, .fwhm_mm = std::vector(iterations, 0.0), .lambda = std::vector(iterations, 1.0)};
}

EddySettings inferred_eddy_settings(const DwiSession& session) {
  constexpr int64_t excitations_per_cosine = 3, most_cosines = 6;
  const size_t reference = session.reference();
  const int64_t excitations = std::ssize(session.slice_groups());
  const int64_t order = std::min(excitations / excitations_per_cosine, most_cosines);
  EddySettings settings;
  settings.wrapped_is_missed = false;
  settings.reference = session.first_volume_of(reference) + session.series()[reference].first_unweighted().value_or(0);
  settings.outliers.replace = true;
  if (excitations > 0 && excitations < session.grid().size.z) settings.outliers.unit = OutlierUnit::both;
  if (order > 0 && allows_movement_within_volumes(session)) settings.within = usual_within_volume_settings(order);
  return settings;
}

DwiPipeline::DwiPipeline(DwiInputs inputs, TopupSettings topup, const EddySettings& eddy, ResultSink sink,
                         Findings& findings)
    : inputs_(std::move(inputs)),
      topup_(std::move(topup)),
      problem_(problem_of(session(), eddy)),
      schedule_(problem_, session().fits_field() ? std::ssize(topup_.levels) : 0),
      sink_(std::move(sink)) {
  check_series_size(session().first(), problem_.volumes());
  check_problem(problem_, inputs_.tables);
  if (inputs_.mask != nullptr) check_mask(*inputs_.mask, session().first());
  if (inputs_.field_map) {
    const FieldMap::Image& map = inputs_.field_map->image();
    inputs_.field = {.image = map, .grid = session().grid(), .to_field = session().first().pose_to(*map)};
  }
  const Findings& inferred = session().findings();
  std::ranges::copy(inferred.notes, back_inserter(findings.notes));
  std::ranges::copy(inferred.warnings, back_inserter(findings.warnings));
  findings.corrects_first_release |= inferred.corrects_first_release;
  steps().check(session(), findings);
  problem_.is_denoised = steps().denoises;
  if (session().fits_field()) topup_ = scaled_to_image(topup_, session().grid(), findings);
  schedule_.describe(session().grid(), findings);
  findings.details["has_field"] = session().has_field();
  findings.note("Correcting {} volumes for {}eddy currents and movement {}; outlier slices are {}", problem_.volumes(),
                session().has_field() ? "susceptibility, " : "",
                eddy.within.order > 0 ? fmt::format("within volumes (order {})", eddy.within.order) : "between volumes",
                eddy.outliers.replace ? "replaced" : "kept");
  // A brain fills up to a third of its grid.
  const int64_t final_volumes = (steps().regrids() ? 8 : 0) + (steps().fits_tensors ? problem_.volumes() / 3 + 12 : 0);
  outline_ = {.units = schedule_.units().end,
              .least_host_bytes = 4 * (session().grid().voxels() * (problem_.volumes() * 9 / 4 + 32) +
                                       steps().grid_for(session().first()).samples() * final_volumes),
              .held_in_memory = "the series and its corrected copy"};
}

void DwiPipeline::preload() {
  if (images_) return;
  // The mask and the field fit the first sound b=0 volume.
  const size_t reference = session().reference();
  problem_.anchor = session().first_volume_of(reference) +
                    images_.emplace(session(), inputs_.mask).choice_of(reference).value().volume;
}

void DwiPipeline::compute(Range units, const Context& context) {
  Monitor& monitor = context.monitor;
  read_input(monitor);
  if (units.begin == 0) {
    for (const std::string& note : images_->findings().notes) monitor.note(note);
    for (const std::string& warning : images_->findings().warnings) monitor.warn(warning);
  }
  const EncodedVolumes volumes = images_->fitted();
  fit_field_levels(volumes, topup_, intersection(units, {0, levels()}), context);
  if (units.end <= levels()) return;

  std::optional<FieldEstimate> fitted;
  std::optional<FieldResult> field;
  if (levels() > 0) field.emplace(volumes, fitted.emplace(field_of(volumes, levels(), context.store)), context);
  Monitor silent;
  Monitor& once = units.begin <= levels() ? monitor : silent;
  if (field) once.note(field->summary());
  clean_series(context);
  if (steps().denoises)
    once.note(fmt::format("The noise has a median of {:.4g} in the uncorrected brain",
                          median_noise(cleaning_.value().noise, images_->mask())));
  const Level level(volumes.grid, images_->joined(), images_->mask(), field_for_series(field, context.limits, once));
  if (inputs_.field) {
    for (const std::string& warning : inputs_.field->check_against(level, problem_.scans[problem_.anchor]))
      once.warn(warning);
  }
  // The estimation's engine holds its part of the device while the last steps run.
  constexpr int64_t for_tensors = 16 * mebibyte;
  Context estimating = context, finishing = context;
  if (context.backend.is_gpu()) {
    const int64_t for_grid =
        steps().regrids() ? Regridding::device_bytes(level.grid(), centred(steps().grid_for(session().first()))) : 0;
    finishing.limits.memory.device = std::min(for_tensors, context.limits.memory.device / 16) + for_grid;
    require_within(context.limits, {0, finishing.limits.memory.device}, "a few volumes on both grids");
    estimating.limits.memory.device -= finishing.limits.memory.device;
  }
  const auto conclude = [&](Estimation& estimation, const Estimate& estimate) {
    const DwiResults results{session(), *images_,   field ? &*field : nullptr,    estimation, estimate,
                             steps(),   *cleaning_, inputs_.field_map.has_value()};
    CorrectedSummary summary = summarise(results, inputs_.mask != nullptr, finishing);
    FinalSeries series(results, summary, inputs_.mask != nullptr, finishing);
    sink_(results, summary, series);
  };
  schedule_.compute(level, [&] { return first_estimate(fitted); }, conclude, units, estimating);
}

void DwiPipeline::clean_series(const Context& context) {
  if (cleaning_) return;
  try {
    cleaning_ = clean(session(), steps(), images_.value(), context);
  } catch (...) {
    images_.reset();  // It works in place, so another attempt must read the series again.
    throw;
  }
}

std::vector<float> DwiPipeline::field_for_series(const std::optional<FieldResult>& field, const Limits& limits,
                                                 Monitor& monitor) const {
  const HostStage stage(monitor, "place_field");
  if (const std::optional<FieldMap>& map = inputs_.field_map) {
    const std::string& name = session().series()[session().reference()].image->name();
    return place_field_map(map->measure(), session().first().pose_to(*map->image()), images_->unweighted(),
                           {map->image()->name(), name}, limits, monitor)
        .hz;
  }
  if (inputs_.field) return inputs_.field->read_hz();
  if (!field) return {};
  if (session().field_origin() != FieldOrigin::own_pair) return field->hz;
  std::vector<float> undistorted(field->hz.size());
  for (size_t at = 0; at < field->corrected.size(); ++at) undistorted[at % undistorted.size()] += field->corrected[at];
  PlacedField placed = place_field({session().grid(), field->hz, undistorted}, images_->unweighted(), limits);
  if (placed.agreement.fell()) {
    const AcquiredSeries& reference = session().series()[session().reference()];
    monitor.warn(fmt::format(
        "the field makes {} ({}) agree worse with the series that it was fitted to: they correlate {:.2f}, and "
        "{:.2f} before. Check the axis and sign of each phase encoding",
        reference.image->name(), reference.direction, placed.agreement.after, placed.agreement.before));
  }
  return std::move(placed.hz);
}

Estimate DwiPipeline::first_estimate(const std::optional<FieldEstimate>& fitted) const {
  Estimate estimate;
  for (size_t series = 0; series < session().series().size() && session().series()[series].is_kept; ++series) {
    const std::optional<DwiImages::Choice>& choice = images_->choice_of(series);
    const bool was_fitted = fitted && choice && images_->first_fitted() == 0;
    estimate.parameters.resize(session().first_volume_of(series + 1),
                               {.pose = was_fitted ? rigid_inverse(fitted->to_reference[choice->place]) : Pose()});
  }
  return estimate;
}

bool DwiPipeline::resume(const RangeSet& finished, const Store& store) {
  const int64_t done = finished.count();
  const bool needs_field = levels() > 0 && done < outline_.units;
  return (!needs_field || field_after(std::min(done, levels()), store)) && schedule_.can_resume(store, done);
}

}  // namespace twinvox

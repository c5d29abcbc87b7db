#include "dwi/pipeline/pipeline.h"

#include <numeric>

#include "dwi/pipeline/field_placement.h"
#include "dwi/topup/schedule_scale.h"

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
  findings = session().findings();
  if (session().fits_field()) topup_ = scaled_to_image(topup_, session().grid(), findings);
  schedule_.describe(session().grid(), findings);
  findings.details["has_field"] = session().has_field();
  findings.notes.push_back(plan_text());
  outline_ = {.units = schedule_.units().end,
              .least_host_bytes = 4 * session().grid().voxels() * (problem_.volumes() * 9 / 4 + 16),
              .held_in_memory = "the series and its corrected copy"};
}

std::string DwiPipeline::plan_text() const {
  const EddySettings& settings = problem_.settings;
  return fmt::format(
      "Correcting {} volumes for {}eddy currents and movement {}; outlier slices are {}", problem_.volumes(),
      session().has_field() ? "susceptibility, " : "",
      settings.within.order > 0 ? fmt::format("within volumes (order {})", settings.within.order) : "between volumes",
      settings.outliers.replace ? "replaced" : "kept");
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
  {
    const HostStage stage(monitor, "read");
    preload();
  }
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
  const Level level(volumes.grid, images_->joined(), images_->mask(), field_for_series(field, context.limits, once));
  if (inputs_.field) {
    for (const std::string& warning : inputs_.field->check_against(level, problem_.scans[problem_.anchor]))
      once.warn(warning);
  }
  const auto conclude = [&](Estimation& estimation, const Estimate& estimate) {
    const DwiResults results{session(), *images_, field ? &*field : nullptr, estimation, estimate};
    sink_(results, summarise(results, inputs_.mask != nullptr));
  };
  schedule_.compute(level, [&] { return first_estimate(fitted); }, conclude, units, context);
}

std::vector<float> DwiPipeline::field_for_series(const std::optional<FieldResult>& field, const Limits& limits,
                                                 Monitor& monitor) const {
  const HostStage stage(monitor, "place_field");
  if (inputs_.field) return inputs_.field->read_hz();
  if (!field) return {};
  if (session().field_origin() != FieldOrigin::own_pair) return field->hz;
  std::vector<float> undistorted(field->hz.size());
  for (size_t at = 0; at < field->corrected.size(); ++at) undistorted[at % undistorted.size()] += field->corrected[at];
  PlacedField placed = place_field(field->hz, undistorted, images_->unweighted(), limits);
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

#include "dwi/eddy/schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "dwi/checks/image_checks.h"

namespace twinvox {
namespace {

/// The replaced slices are stored as two arrays: which they are, and their samples one after another.
void each_array(auto& estimate, std::vector<SliceId>& slices, std::vector<float>& samples, const auto& visit) {
  visit("parameters", estimate.parameters);
  visit("hyperparameters", estimate.hyperparameters.values);
  visit("hyperparameters_are_fitted", estimate.hyperparameters.fitted);
  visit("shell_variances", estimate.shell_variances);
  visit("slice_scores", estimate.scores);
  visit("shell_offsets", estimate.shell_offsets);
  visit("replaced_slices", slices);
  visit("replaced_samples", samples);
  visit("excitation_offsets", estimate.excitation_offsets);
  visit("field_changes", estimate.field_changes.hz_per_degree);
  visit("field_change_coefficients", estimate.field_changes.coefficients);
  visit("step_share", estimate.relaxation.share);
  visit("step_persistence", estimate.relaxation.persistence);
  visit("last_step", estimate.relaxation.last_step);
}

/// A last step of more than this share of the brain's radius has not settled: 1 mm in an adult.
constexpr double settled_step_radii = 1.0 / 70;
/// Steps that turn back on each other more than this swing, and lead nowhere.
constexpr double swinging_persistence = -0.3;

std::string estimate_record(int64_t unit) { return fmt::format("estimate-{}", unit); }

void begin_estimation(Estimation& estimation, Estimate& estimate) {
  const EddySettings& settings = estimation.problem().settings;
  Monitor& monitor = estimation.monitor();
  {
    const HostStage stage(monitor, "check");
    for (const std::string& warning : brightness_warnings(estimation.problem(), estimation.level()))
      monitor.warn(warning);
  }
  // The widths in users' scripts are for a human head.
  const double radius = estimation.level().radius();
  if (!settings.fwhm_mm.empty() && std::ranges::max(settings.fwhm_mm) > radius / 2) {
    monitor.warn(fmt::format("--fwhm of {:g} mm blurs away a brain that is only {:.2g} mm across; leave the option out",
                             std::ranges::max(settings.fwhm_mm), 2 * radius));
  }
  if (settings.search_coarsely) estimation.search(estimate);
}

void warn_if_unsettled(double moved_mm, const char* count_option, size_t iterations, const Estimation& estimation,
                       const Relaxation& relaxation) {
  if (moved_mm <= settled_step_radii * estimation.level().radius()) return;
  // More iterations help only while the steps lead somewhere.
  constexpr size_t plenty = 15;
  const bool is_on_its_way = iterations < plenty && relaxation.persistence > swinging_persistence;
  estimation.monitor().warn(fmt::format(
      "a volume still moved by {:.2g} mm in the last iteration; {}", moved_mm,
      is_on_its_way ? fmt::format("raise --{}, and check the mask", count_option)
                    : "the estimate does not settle, as when the field of view is small or the directions are few. "
                      "Check the mask, or fit fewer terms with --flm=linear --slm=linear"));
}

void tell_outliers(const Estimation& estimation, const Estimate& estimate) {
  const bool replaces = estimation.problem().settings.outliers.replace;
  Monitor& monitor = estimation.monitor();
  if (std::ranges::none_of(estimate.scores, [](const SliceScore& score) { return score.noise > 0; })) {
    const char* untested = "no slice was tested for outliers: only slices with --ol_nvox mask voxels are";
    return replaces ? monitor.warn(untested) : monitor.note(untested);
  }
  monitor.note(fmt::format("Outlier slices: {}{}", estimate.replaced_slices.size(),
                           estimate.replaced_slices.empty() ? ""
                           : replaces                       ? ", replaced"
                                                            : ", kept; --repol replaces them"));
}

}  // namespace

void save_estimate(Store& store, const std::string& name, const Estimate& estimate) {
  std::vector<SliceId> slices;
  std::vector<float> samples;
  for (const auto& [slice, values] : estimate.replaced_slices) {
    slices.push_back(slice);
    samples.insert(samples.end(), values.begin(), values.end());
  }
  Record record;
  each_array(estimate, slices, samples, [&](const char* key, const auto& value) { record.put(key, value); });
  store.save(name, record);
}

std::optional<Estimate> load_estimate(const Store& store, const std::string& name) {
  const std::optional<Record> record = store.load(name);
  if (!record) return std::nullopt;
  Estimate estimate;
  std::vector<SliceId> slices;
  std::vector<float> samples;
  each_array(estimate, slices, samples, [&](const char* key, auto& value) { record->get(key, value); });
  for (size_t k = 0; k < slices.size(); ++k) {
    const auto values = std::span(samples).subspan(k * samples.size() / slices.size(), samples.size() / slices.size());
    estimate.replaced_slices[slices[k]].assign(values.begin(), values.end());
  }
  return estimate;
}

int64_t EddySchedule::iterations() const {
  const EddySettings& settings = problem_.settings;
  return std::ssize(settings.fwhm_mm) + std::ssize(settings.within.fwhm_mm) + settings.field_changes.iterations;
}

void EddySchedule::take_step(int64_t step, Estimation& estimation, Estimate& estimate) const {
  const EddySettings& settings = estimation.problem().settings;
  const int64_t whole = std::ssize(settings.fwhm_mm), movement = whole + std::ssize(settings.within.fwhm_mm);
  if (step == 0) {
    begin_estimation(estimation, estimate);
  } else if (step <= whole) {
    const double moved_mm = estimation.iterate(settings.fwhm_mm[step - 1], estimate);
    if (step == movement) warn_if_unsettled(moved_mm, "niter", whole, estimation, estimate.relaxation);
  } else if (step <= movement) {
    const int64_t iteration = step - whole - 1;
    if (iteration == 0) estimate.relaxation.last_step.clear();
    const double moved_mm =
        estimation.iterate_within(settings.within.fwhm_mm[iteration], settings.within.lambda[iteration], estimate);
    if (step == movement) warn_if_unsettled(moved_mm, "s2v_niter", movement - whole, estimation, estimate.relaxation);
  } else if (step <= iterations()) {
    estimation.iterate_field_changes(estimate);
  } else {
    estimation.conclude(estimate);
    tell_outliers(estimation, estimate);
  }
}

void EddySchedule::describe(const CentredGrid& grid, Findings& findings) const {
  findings.details.insert({{"volumes", problem_.volumes()},
                           {"voxels", grid.voxels()},
                           {"shells", std::ranges::count_if(problem_.shells, &Shell::is_weighted)},
                           {"iterations", iterations()}});
}

bool EddySchedule::can_resume(const Store& store, int64_t next_unit) const {
  return next_unit <= first_ || next_unit == units().end || load_estimate(store, estimate_record(next_unit - 1));
}

void EddySchedule::compute(const Level& level, const std::function<Estimate()>& start, const EddySink& sink,
                           Range wanted, const Context& context) const {
  const auto& [backend, limits, monitor, store, partners] = context;
  const Range own = intersection(wanted, units());
  Estimate estimate = own.begin == first_ ? start() : load_estimate(store, estimate_record(own.begin - 1)).value();
  if (problem_.settings.field_changes.is_modelled)
    estimate.field_changes.hz_per_degree.resize(2 * level.grid().voxels());
  std::optional<Level> moved;
  std::optional<Estimation> estimation(std::in_place, problem_, level, backend.dwi(), limits.memory.device, monitor);
  for (int64_t unit = own.begin; unit < own.end; ++unit) {
    if (unit + 1 < units().end) {
      take_step(unit - first_, *estimation, estimate);
      const HostStage stage(monitor, "checkpoint");
      save_estimate(store, estimate_record(unit), estimate);
      // The last few units may not have been reported when a run ends, so those before them must survive.
      store.erase(estimate_record(unit - 4));
    } else {
      if (const std::optional<Pose> back = move_to_reference(problem_, estimate)) {
        estimation.reset();
        estimation.emplace(problem_, moved.emplace(level, *back), backend.dwi(), limits.memory.device, monitor);
      }
      sink(*estimation, estimate);
    }
    monitor.advance(1);
    monitor.finished({unit, unit + 1});
  }
}

}  // namespace twinvox

#include <twinvox/dwi.h>

#include "api/call.h"
#include "api/checks.h"
#include "api/hidden.h"
#include "dwi/acquisition/images.h"
#include "dwi/acquisition/wild_values.h"
#include "dwi/eddy/results.h"
#include "dwi/eddy/schedule.h"

namespace twinvox::v1 {

struct EddyOptions::Values {
  EddySettings settings;
  std::shared_ptr<const std::vector<float>> field_hz;
};

struct EddyResult::Values {
  Report report;
  std::vector<std::array<double, 6>> movements;
  std::vector<std::array<double, 3>> gradients;
  std::vector<Outlier> outliers;
};

namespace {

CentredGrid checked_grid(const Series& series) {
  for (const int64_t count : series.size)
    check_between("a size of the series", static_cast<double>(count), 4, max_volume_axis);
  for (const double mm : series.voxel_mm) check_between("a size of the voxels", mm, 1e-3, 1e3);
  const CentredGrid grid{
      {static_cast<int>(series.size[0]), static_cast<int>(series.size[1]), static_cast<int>(series.size[2])},
      narrowed({series.voxel_mm[0], series.voxel_mm[1], series.voxel_mm[2]})};
  check_between("the number of voxels in a volume", static_cast<double>(grid.voxels()), 1, max_volume_voxels);
  return grid;
}

twinvox::Encoding checked_encoding(const Encoding& given, size_t volume) {
  const auto name = [&](const char* member) { return fmt::format("encodings[{}].{}", volume, member); };
  check_between(name("b_value").c_str(), given.b_value, 0, 1e6);
  check_between(name("phase_axis").c_str(), given.phase_axis, 0, 2);
  check_between(name("readout_seconds").c_str(), given.readout_seconds, 1e-6, 1);
  if (given.phase_sign != 1 && given.phase_sign != -1)
    refuse("{} is {}; give 1 or -1", name("phase_sign"), given.phase_sign);
  twinvox::Encoding scan{
      .b = given.b_value, .axis = given.phase_axis, .readout = given.phase_sign * given.readout_seconds};
  const Vec3 vector{given.gradient[0], given.gradient[1], given.gradient[2]};
  if (std::isfinite(norm(vector)) && norm(vector) > 1e-6) {
    scan.gradient = (1 / norm(vector)) * vector;
  } else if (scan.is_weighted()) {
    refuse("{} has no direction at b={:g}; give one, or leave out a trace image", name("gradient"), scan.b);
  }
  return scan;
}

EddyProblem checked_problem(const Series& series, const EddySettings& settings, bool has_field) {
  check_between("the reference volume", static_cast<double>(settings.reference), 0,
                static_cast<double>(series.encodings.size() - 1));
  std::vector<twinvox::Encoding> scans;
  for (const Encoding& encoding : series.encodings) scans.push_back(checked_encoding(encoding, scans.size()));
  SliceGroups single_slices(series.size[2]);
  for (int64_t slice = 0; slice < series.size[2]; ++slice) single_slices[slice] = {slice};
  EddyProblem problem(std::move(scans), single_slices, settings, has_field);
  if (problem.shells.front().is_weighted() || !problem.shells.back().is_weighted())
    refuse("the series needs both b=0 and weighted volumes; give b-values in s/mm², where up to 100 counts as 0");
  check_between("the number of shells", static_cast<double>(problem.merged_shells.size()), 1, 64);
  return problem;
}

bool lengths_differ(const EddyProblem& problem, const Series& series) {
  std::vector<Vec3> vectors;
  for (const Encoding& given : series.encodings)
    vectors.push_back({given.gradient[0], given.gradient[1], given.gradient[2]});
  const VectorLengths meaning = meaning_of_lengths(problem.scans, vectors);
  return meaning == VectorLengths::shells || meaning == VectorLengths::unclear;
}

void check_mask(const EddyProblem& problem, const Level& level) {
  const std::span<const float> anchor = level.view().volume(problem.anchor);
  if (std::ranges::all_of(level.mask_voxels(), [&](int64_t voxel) { return anchor[voxel] == 0; }))
    refuse("the mask is empty, or volume {} is zero throughout it; check that the two belong together", problem.anchor);
}

/// The steps of 'twinvox eddy', without its checkpoints.
Estimate estimate_and_resample(const EddyProblem& problem, const Level& level, DwiOperations& operations,
                               int64_t device_bytes, Monitor& monitor, std::span<float> corrected) {
  Estimate estimate{.parameters = std::vector<VolumeParameters>(problem.volumes())};
  std::optional<Level> moved;
  std::optional<Estimation> estimation(std::in_place, problem, level, operations, device_bytes, monitor);
  for (int64_t step = 0; step < step_count(problem.settings); ++step) take_step(step, *estimation, estimate);
  if (const std::optional<Pose> back = move_to_reference(problem, estimate))
    estimation.emplace(problem, moved.emplace(level, *back), operations, device_bytes, monitor);
  corrected_series(*estimation, estimate, problem.settings.outliers.replace, [&](std::span<float> volumes) {
    std::ranges::copy(volumes, corrected.begin());
    corrected = corrected.subspan(volumes.size());
  });
  return estimate;
}

EddyResult result_of(const Report& report, const EddyProblem& problem, const Estimate& estimate, int64_t slices) {
  return Hidden::changed(EddyResult(), [&](auto& values) {
    values.report = report;
    for (int64_t n = 0; n < problem.volumes(); ++n) {
      const Vec3 gradient = gradient_in_head(estimate.parameters[n], problem.scans[n]);
      values.movements.push_back(to_eddy(estimate.parameters[n].pose));
      values.gradients.push_back({gradient.x, gradient.y, gradient.z});
    }
    for (int64_t k = 0; k < std::ssize(estimate.scores); ++k) {
      if (estimate.scores[k].is_outlier != 0) values.outliers.push_back({k / slices, k % slices});
    }
  });
}

}  // namespace

EddyOptions EddyOptions::with_field(std::span<const float> hertz) const {
  const auto copy = std::make_shared<const std::vector<float>>(hertz.begin(), hertz.end());
  return Hidden::changed(*this, [&](Values& values) { values.field_hz = copy; });
}

EddyOptions EddyOptions::with_iterations(int count) const {
  check_between("the number of iterations", count, 1, 1000);
  return Hidden::changed(*this, [&](Values& values) { values.settings.fwhm_mm.assign(count, 0); });
}

EddyOptions EddyOptions::with_outliers_replaced(bool replace) const {
  return Hidden::changed(*this, [&](Values& values) { values.settings.outliers.replace = replace; });
}

EddyOptions EddyOptions::with_reference(std::int64_t volume) const {
  return Hidden::changed(*this, [&](Values& values) { values.settings.reference = volume; });
}

Report EddyResult::report() const { return Hidden::values_of(*this).report; }
std::vector<std::array<double, 6>> EddyResult::movements() const { return Hidden::values_of(*this).movements; }
std::vector<std::array<double, 3>> EddyResult::rotated_gradients() const { return Hidden::values_of(*this).gradients; }
std::vector<Outlier> EddyResult::outliers() const { return Hidden::values_of(*this).outliers; }

EddyResult correct(const Series& series, std::span<float> corrected, const EddyOptions& options,
                   const RunOptions& run) {
  std::optional<EddyProblem> problem;
  std::optional<Level> level;
  std::vector<float> mended;  // The caller's samples stay as they are.
  std::vector<std::string> warnings;
  Estimate estimate;
  const auto compute = [&](twinvox::Backend& backend, Range units, const Limits& limits, Monitor& monitor) {
    for (const std::string& warning : std::exchange(warnings, {})) monitor.warn(warning);
    estimate = estimate_and_resample(*problem, *level, backend.dwi(), limits.memory.device, monitor, corrected);
    monitor.finished(units);
  };
  const Report report = call(run, [&] {
    const auto& [settings, field] = Hidden::values_of(options);
    const std::span<const float> field_hz = field ? *field : std::span<const float>();
    const CentredGrid grid = checked_grid(series);
    check_between("the number of volumes", static_cast<double>(series.encodings.size()), 2, 2000);
    check_length("samples", series.samples.size(), std::ssize(series.encodings) * grid.voxels());
    check_length("corrected", corrected.size(), std::ssize(series.samples));
    check_length("mask", series.mask.size(), grid.voxels());
    if (field) check_length("the field", field_hz.size(), grid.voxels());
    check_apart(series.samples, corrected);
    problem.emplace(checked_problem(series, settings, field != nullptr));
    check_finite("samples", series.samples);
    check_finite("field", field_hz);
    if (lengths_differ(*problem, series)) {
      warnings.emplace_back(
          "the gradients differ in length, and only their directions are used; if the lengths stand for lower "
          "b-values, give those");
    }
    if (const std::vector<WildValue> wild = find_wild_values(grid, series.samples, problem->merged_shell_of);
        !wild.empty()) {
      mended.assign(series.samples.begin(), series.samples.end());
      warnings.push_back(replace_wild_values(grid, wild, mended, "the series").value_or(""));
    }
    check_mask(*problem, level.emplace(grid, mended.empty() ? series.samples : mended, series.mask, field_hz));
    return Work{.compute = compute};
  });
  return result_of(report, *problem, estimate, series.size[2]);
}

}  // namespace twinvox::v1

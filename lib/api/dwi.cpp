#include <twinvox/dwi.h>

#include "api/call.h"
#include "dwi/eddy.h"
#include "dwi/eddy/results.h"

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

twinvox::Grid checked_grid(const Series& series) {
  for (const int64_t count : series.size)
    check_between("a size of the series", static_cast<double>(count), 4, max_volume_axis);
  for (const double mm : series.voxel_mm) check_between("a size of the voxels", mm, 1e-3, 1e3);
  const twinvox::Grid grid{series.size, {series.voxel_mm[0], series.voxel_mm[1], series.voxel_mm[2]}};
  check_between("the number of voxels in a volume", static_cast<double>(grid.samples()), 1, max_volume_voxels);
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

std::vector<twinvox::Encoding> checked_encodings(const Series& series, Findings& findings) {
  std::vector<twinvox::Encoding> scans;
  std::vector<Vec3> vectors;
  for (const Encoding& given : series.encodings) {
    scans.push_back(checked_encoding(given, scans.size()));
    vectors.push_back({given.gradient[0], given.gradient[1], given.gradient[2]});
  }
  const VectorLengths meaning = meaning_of_lengths(scans, vectors);
  if (meaning == VectorLengths::shells || meaning == VectorLengths::unclear) {
    findings.warn(
        "the gradients differ in length, and only their directions are used; if the lengths stand for lower "
        "b-values, give those");
  }
  return scans;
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
  std::vector<float> mask;
  std::optional<ArraySeries> volumes, brain;
  std::optional<Eddy> eddy;
  Estimate result;
  const auto take_result = [&](Estimation& estimation, const Estimate& estimate) {
    result = estimate;
    auto next = corrected.begin();
    corrected_series(estimation, estimate, estimation.problem().settings.outliers.replace,
                     [&](std::span<float> samples) { next = std::ranges::copy(samples, next).out; });
  };
  const Report report = call(run, [&](Findings& findings) -> Operation& {
    const auto& [settings, field] = Hidden::values_of(options);
    const twinvox::Grid grid = checked_grid(series);
    check_series_size(volumes.emplace("the series", grid, series.samples), std::ssize(series.encodings));
    check_length("samples", series.samples.size(), std::ssize(series.encodings) * grid.samples());
    check_length("corrected", corrected.size(), std::ssize(series.samples));
    check_length("mask", series.mask.size(), grid.samples());
    check_apart(series.samples, corrected);
    mask.assign(series.mask.begin(), series.mask.end());
    EddyInputs inputs{.series = *volumes,
                      .mask = brain.emplace("array", grid, mask),
                      .scans = checked_encodings(series, findings),
                      .tables = {"encodings", "encodings", "encodings", "encodings"}};
    if (field) {
      check_length("the field", field->size(), grid.samples());
      check_finite("field", *field);
      inputs.field = {std::make_shared<ArraySeries>("the field", grid, *field), volumes->grid()};
    }
    eddy.emplace(std::move(inputs), settings, take_result, findings);
    check_finite("samples", series.samples);
    return *eddy;
  });
  return result_of(report, eddy->problem(), result, series.size[2]);
}

}  // namespace twinvox::v1

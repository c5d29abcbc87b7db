#include "api/eddy_result.h"
#include "dwi/eddy.h"

namespace twinvox::v1 {

struct EddyOptions::Values {
  EddySettings settings;
  std::shared_ptr<const std::vector<float>> field_hz;
};

namespace {

twinvox::Grid grid_of(const Series& series) {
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

EddyResult correct(const Series& series, std::span<float> corrected, const EddyOptions& options,
                   const RunOptions& run) {
  Hidden::ValuesOf<EddyResult> result;
  const auto take_result = [&](Estimation& estimation, const Estimate& estimate) {
    take_tables(estimation, estimate, result);
    auto next = corrected.begin();
    corrected_series(estimation, estimate, estimation.problem().settings.outliers.replace,
                     [&](std::span<float> samples) { next = std::ranges::copy(samples, next).out; });
  };
  result.report = call("correct", run, [&](Call& call) -> Operation& {
    const auto& [settings, field] = Hidden::values_of(options);
    const twinvox::Grid grid = grid_of(series);
    const auto& volumes = call.keep<ArraySeries>("the series", grid, series.samples);
    check_series_size(volumes, std::ssize(series.encodings));
    check_length("samples", series.samples.size(), std::ssize(series.encodings) * grid.samples());
    check_length("corrected", corrected.size(), std::ssize(series.samples));
    check_length("mask", series.mask.size(), grid.samples());
    check_apart(std::as_bytes(series.samples), std::as_bytes(corrected));
    const auto& mask = call.keep<std::vector<float>>(series.mask.begin(), series.mask.end());
    EddyInputs inputs{.series = volumes,
                      .mask = call.keep<ArraySeries>("array", grid, mask),
                      .scans = checked_encodings(series, call.findings),
                      .tables = {"encodings", "encodings", "encodings", "encodings"}};
    if (field) {
      check_length("the field", field->size(), grid.samples());
      check_finite("field", *field);
      inputs.field = {std::make_shared<ArraySeries>("the field", grid, *field), volumes.grid()};
      call.source(Image(public_grid(grid), *field), "the field");
    }
    for (const std::span<const float> samples : {series.samples, {mask}})
      call.source(Image(public_grid(grid), samples), "the series");
    note_dependence(call, inputs.scans);
    call.depends_on(fmt::format("{} {} {}", settings.fwhm_mm.size(), settings.outliers.replace, settings.reference));
    call.on_start.emplace_back([&] { check_finite("samples", series.samples); });
    return call.keep<Eddy>(std::move(inputs), settings, take_result, call.findings);
  });
  return Hidden::made<EddyResult>(std::move(result));
}

}  // namespace twinvox::v1

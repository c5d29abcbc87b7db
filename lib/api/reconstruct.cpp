#include "api/option_rows.h"
#include "api/scan.h"
#include "ct/fdk/fdk.h"

namespace twinvox::v1 {

struct FdkOptions::Values : ct::FdkSettings {};

namespace {

Report solve(const std::string& method, const Scan& scan, const Grid& grid, const Output& volume,
             const Options& options, const RunOptions& run) {
  return call(method, run, [&](Call& call) -> Operation& {
    cli::SolverOptions given;
    ct::ProjectorRequest projector;
    given.check(call.parse(solver_rows(method, given, projector), without_corrections(options)));
    const auto one_volume = [&](const Path& option) {
      const Source* image = call.image(option);
      if (image != nullptr && image->volumes() != 1)
        refuse("{} has {} volumes; give one", image->name(), image->volumes());
      return image;
    };
    const ct::IterativeImages images{one_volume(given.start), one_volume(given.pixel_weights),
                                     one_volume(given.penalty_weights), one_volume(given.mask)};
    using enum ct::Scan::Rows;
    ct::Scan& views =
        open_scan(call, scan, options, images.pixel_weights ? as_stored : across_axis, grid, given.settings);
    return call.keep<ct::Iterative>(views, given.settings, ct::ProjectorInputs(projector, nullptr, nullptr), images,
                                    call.sink(volume), std::map<int64_t, Sink*>(), call.findings);
  });
}

}  // namespace

FdkOptions FdkOptions::with_hann(double along_rows, double across_rows) const {
  for (const double cut : {along_rows, across_rows}) check_between("the Hann cut-off", cut, 0, largest_number);
  return Hidden::changed(
      *this, [&](Values& values) { values.options.ramp = {values.options.ramp.pad, along_rows, across_rows}; });
}

FdkOptions FdkOptions::with_padding(double fraction) const {
  check_between("the padding", fraction, 0, 100);
  return Hidden::changed(*this, [&](Values& values) { values.options.ramp.pad = fraction; });
}

FdkOptions FdkOptions::with_displaced_weights(bool apply) const {
  using enum ct::DisplacedWeights;
  return Hidden::changed(*this,
                         [&](Values& values) { values.options.redundancy.displaced = apply ? field_of_view : none; });
}

FdkOptions FdkOptions::with_short_scan_gap(double degrees) const {
  check_between("the gap of a short scan", degrees, 0, largest_number);
  return Hidden::changed(*this, [&](Values& values) { values.options.redundancy.short_gap = degrees; });
}

FdkOptions FdkOptions::with_patient_position(PatientPosition position) const {
  return Hidden::changed(*this, [&](Values& values) { values.position = checked_position(position); });
}

Report reconstruct(std::span<const View> views, const Grid& detector, std::span<const float> projections,
                   const Grid& grid, std::span<float> volume, const FdkOptions& options, const RunOptions& run) {
  return call("reconstruct", run, [&](Call& call) -> Operation& {
    const twinvox::Grid pixels = checked_grid(detector, "the detector"), voxels = checked_grid(grid, "the volume");
    check_length("views", views.size(), pixels.size[2]);
    check_length("projections", projections.size(), pixels.samples());
    check_length("volume", volume.size(), voxels.samples());
    ct::FdkSettings settings = Hidden::values_of(options);
    settings.volume = voxels;
    const ct::Geometry geometry = checked_geometry(views);
    const auto& [pad, hann, hann_y, window] = settings.options.ramp;
    const ct::RedundancyOptions& weights = settings.options.redundancy;
    call.depends_on(
        std::array{pad, hann, hann_y, weights.short_gap.value_or(-1), static_cast<double>(weights.displaced)});
    note_dependence(call, geometry, settings);
    auto& scan = call.keep<ct::Scan>(call.source(Image(detector, projections), "the input"),
                                     ct::ScanSettings{.geometry = geometry, .is_finite = true},
                                     ct::Scan::Rows::across_axis, call.findings);
    call.on_start.emplace_back([&] { check_finite("projections", projections); });
    return call.keep<ct::Fdk>(scan, settings, call.sink(Output(volume)), call.findings);
  });
}

Report fdk(const Scan& scan, const Grid& grid, const Output& volume, const Options& options, const RunOptions& run) {
  return call("fdk", run, [&](Call& call) -> Operation& {
    ct::FdkSettings settings;
    cli::FilterOptions filter;
    settings.options = filter.options(call.parse(fdk_rows(settings, filter), without_corrections(options)));
    ct::Scan& views = open_scan(call, scan, options, ct::Scan::Rows::across_axis, grid, settings);
    return call.keep<ct::Fdk>(views, settings, call.sink(volume), call.findings);
  });
}

Report sart(const Scan& scan, const Grid& grid, const Output& volume, const Options& options, const RunOptions& run) {
  return solve("sart", scan, grid, volume, options, run);
}

Report cg(const Scan& scan, const Grid& grid, const Output& volume, const Options& options, const RunOptions& run) {
  return solve("cg", scan, grid, volume, options, run);
}

Report mbir(const Scan& scan, const Grid& grid, const Output& volume, const Options& options, const RunOptions& run) {
  return solve("mbir", scan, grid, volume, options, run);
}

}  // namespace twinvox::v1

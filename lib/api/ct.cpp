#include <twinvox/ct.h>

#include "api/call.h"
#include "ct/fdk/fdk.h"

namespace twinvox::v1 {

struct FdkOptions::Values : ct::FdkSettings {};

namespace {

constexpr double largest_number = 1e15;

twinvox::Grid checked_grid(const Grid& given, const char* name) {
  twinvox::Grid grid{.size = given.size};
  for (int axis = 0; axis < 3; ++axis) {
    grid.spacing[axis] = given.spacing[axis];
    grid.origin[axis] = given.origin[axis];
    for (int column = 0; column < 3; ++column) grid.direction.rows[axis][column] = given.direction[3 * axis + column];
  }
  check_grid(grid, name);
  return grid;
}

ct::Geometry checked_geometry(std::span<const View> views) {
  check_between("the number of views", static_cast<double>(views.size()), 1, ct::max_views);
  ct::Geometry geometry;
  for (const View& view : views) {
    const auto number = [&](double value) {
      if (std::abs(value) < largest_number) return value;
      refuse("views[{}] holds {}; give finite angles and distances", geometry.views.size(), value);
    };
    geometry.views.emplace_back(ct::RtkView{.gantry = wrap(number(view.gantry_angle), 360),
                                            .out_of_plane = wrap(number(view.out_of_plane_angle), 360),
                                            .in_plane = wrap(number(view.in_plane_angle), 360),
                                            .sid = number(view.source_to_isocentre),
                                            .sdd = number(view.source_to_detector),
                                            .source_x = number(view.source_offset_x),
                                            .source_y = number(view.source_offset_y),
                                            .offset_x = number(view.projection_offset_x),
                                            .offset_y = number(view.projection_offset_y)});
    if (geometry.views.back().parallel() != geometry.parallel())
      refuse("parallel and cone-beam views are mixed; give every view a source_to_detector");
  }
  return geometry;
}

}  // namespace

Grid centred_grid(const std::array<std::int64_t, 3>& size, const std::array<double, 3>& spacing) {
  const Vec3 origin = twinvox::centred_grid(size, {spacing[0], spacing[1], spacing[2]}).origin;
  return {size, spacing, {origin.x, origin.y, origin.z}};
}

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
  check_between("the patient position", static_cast<int>(position), 0, static_cast<int>(PatientPosition::ffp));
  return Hidden::changed(*this, [&](Values& values) { values.position = static_cast<ct::PatientPosition>(position); });
}

Report reconstruct(std::span<const View> views, const Grid& detector, std::span<const float> projections,
                   const Grid& grid, std::span<float> volume, const FdkOptions& options, const RunOptions& run) {
  std::optional<ArraySource> stored;
  std::optional<ct::Scan> scan;
  ArraySink sink(volume);
  std::optional<ct::Fdk> fdk;
  return call(run, [&](Findings& findings) -> Operation& {
    const twinvox::Grid pixels = checked_grid(detector, "the detector"), voxels = checked_grid(grid, "the volume");
    check_length("views", views.size(), pixels.size[2]);
    check_length("projections", projections.size(), pixels.samples());
    check_length("volume", volume.size(), voxels.samples());
    check_apart(projections, volume);
    ct::FdkSettings settings = Hidden::values_of(options);
    settings.volume = voxels;
    scan.emplace(stored.emplace(pixels, projections),
                 ct::ScanSettings{.geometry = checked_geometry(views), .is_finite = true}, ct::Scan::Rows::across_axis,
                 findings);
    fdk.emplace(*scan, settings, sink, findings);
    check_finite("projections", projections);
    return *fdk;
  });
}

}  // namespace twinvox::v1

#include "ct/calibrate/calibrate.h"

#include "ct/fdk/reconstruct.h"
#include "ct/geometry/seen_region.h"

namespace twinvox::ct {
namespace {

constexpr const char* calibration_record = "calibration";
/// Opposite rays that correlate less show mostly noise.
constexpr double least_agreement = 0.4;
/// Twice these standard errors stay within 0.2 pixel and 0.1 degrees.
constexpr double sure_offset_pixels = 0.1, sure_roll_degrees = 0.05;
/// An axis that is further off doubles the edges by more than a pixel.
constexpr double usable_axis_pixels = 0.5;
constexpr int64_t most_panel_pixels = 512;

}  // namespace

void calibrate_into_store(Scan& scan, PoorFit poor_fit, const Context& context, Findings& findings) {
  Monitor& monitor = context.monitor;
  const Source& views = scan.views(context.store);
  const HostStage stage(monitor, "calibrate");
  const Calibration found = calibrate(scan.geometry(), views);
  const Geometry geometry = corrected(scan.geometry(), found.change);
  const double pixel = views.grid().spacing.x, offset_error = found.deviation.offset / pixel;
  monitor.note(fmt::format("Axis offset: changed by {:+.2f} +- {:.2f} pixels, to {:.4f} mm",
                           found.change.offset / pixel, offset_error, geometry.views.front().rtk().offset_x));
  monitor.note(found.fits_roll
                   ? fmt::format("Detector roll: changed by {:+.3f} +- {:.3f} degrees, to {:.3f}", found.change.roll,
                                 found.deviation.roll, std::remainder(geometry.views.front().rtk().in_plane, 360))
                   : "Detector roll: kept, as the detector has too few rows to show it");
  const bool is_sure = found.agreement > least_agreement && offset_error < sure_offset_pixels &&
                       found.deviation.roll < sure_roll_degrees;
  monitor.note(
      fmt::format("Confidence: {}; opposite rays correlate by {:.3f}", is_sure ? "high" : "low", found.agreement));
  findings.details.insert({{"offset_change_pixels", found.change.offset / pixel},
                           {"offset_error_pixels", offset_error},
                           {"roll_change_degrees", found.change.roll},
                           {"roll_error_degrees", found.deviation.roll},
                           {"opposite_ray_correlation", found.agreement},
                           {"confidence", std::string(is_sure ? "high" : "low")},
                           {"looks_reversed", found.looks_reversed}});
  // How far the fit may put the axis from its place, at the end of the detector.
  const double half_height = static_cast<double>(views.grid().size[1]) / 2 * views.grid().spacing.y / pixel;
  const double axis_error = std::hypot(offset_error, radians(found.deviation.roll) * half_height);
  if (poor_fit == PoorFit::refuses && found.looks_reversed) {
    throw InputError(
        "the rotation direction looks reversed: opposite rays agree better with the angles negated. Negate them, or "
        "the --arc; to keep them, leave out --calibrate");
  }
  if (poor_fit == PoorFit::refuses && !(found.agreement > least_agreement && axis_error < usable_axis_pixels)) {
    throw InputError(
        "the calibration cannot be trusted: opposite rays correlate by {:.2f}, and the axis is uncertain by {:.1f} "
        "pixels. Against noise, try --binning; or judge the fit by 'twinvox calibrate --sheet', or leave out "
        "--calibrate",
        found.agreement, axis_error);
  }
  if (!is_sure) monitor.warn("the calibration is uncertain; judge it by the slices of 'twinvox calibrate --sheet'");
  if (found.looks_reversed) {
    monitor.warn(
        "the rotation direction looks reversed: opposite rays agree better with the angles negated. They were left "
        "as given; negate them, or the --arc");
  }
  context.store.save_value(calibration_record, found.change);
}

std::optional<Geometry> calibrated_geometry(const Scan& scan, const Store& store) {
  const auto change = store.load_value<Misalignment>(calibration_record);
  return change ? std::optional(corrected(scan.geometry(), *change)) : std::nullopt;
}

Calibrate::Calibrate(Scan& scan, GeometrySink geometry, SheetSink sheet, Findings& findings)
    : scan_(scan), geometry_(std::move(geometry)), sheet_(std::move(sheet)), findings_(findings) {
  check_calibratable(scan.geometry(), scan.grid());
}

void Calibrate::prepare(const Context& context) {
  scan_.prepare(context);
  calibrate_into_store(scan_, PoorFit::warns, context, findings_);
  geometry_(scan_.as_stored(calibrated_geometry(scan_, context.store).value()), context.monitor);
}

void Calibrate::compute(Range units, const Context& context) {
  if (sheet_) draw_sheet(context);
  context.monitor.advance(1);
  context.monitor.finished(units);
}

void Calibrate::draw_sheet(const Context& context) {
  const Source& views = scan_.views(context.store);
  const Geometry found = calibrated_geometry(scan_, context.store).value();
  const Grid whole = SeenRegion(found, views.grid(), true).grid({}, {});
  const int64_t side = std::min<int64_t>(whole.size[0], most_panel_pixels), heights = whole.size[1] < 16 ? 1 : 3;
  const Vec3 size = to_vector(whole.size);
  const double voxel = whole.spacing.x * size.x / static_cast<double>(side), shift = 2 * views.grid().spacing.x;
  const std::array trials{scan_.geometry(), corrected(found, {-shift}), found, corrected(found, {shift})};
  const int64_t width = std::ssize(trials) * side;
  std::vector<float> sheet(width * heights * side);
  for (int64_t row = 0; row < heights; ++row) {
    Grid slice = centred_grid({side, 1, side}, {voxel, voxel, voxel});
    const double height = static_cast<double>(row + 1) / static_cast<double>(heights + 1);
    slice.origin = slice.origin + whole.position({(size.x - 1) / 2, (size.y - 1) * height, (size.z - 1) / 2});
    for (int64_t column = 0; column < std::ssize(trials); ++column) {
      // Without an overlap there is nothing to reconstruct, and the panel stays empty.
      if (Displacement(trials[column], views.grid(), DisplacedWeights::basic, true, {}).has_no_overlap()) continue;
      Findings ignored;
      const FdkProblem problem(trials[column], views.grid(), slice, {}, ignored);
      const std::vector<float> values = reconstruct(problem, views, context.backend, context.limits);
      for (int64_t line = 0; line < side; ++line)
        std::copy_n(&values[line * side], side, &sheet[(row * side + line) * width + column * side]);
      context.monitor.advance(0);
    }
  }
  sheet_(width, std::move(sheet));
}

}  // namespace twinvox::ct

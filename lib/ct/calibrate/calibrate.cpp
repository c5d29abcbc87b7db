#include "ct/calibrate/calibrate.h"

#include "core/error.h"
#include "core/parallel.h"
#include "ct/calibrate/opposite_rays.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/field_of_view.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

// Pairs of rays, which bound the time: for each offset of the search, for each way of rotation, and for the last fit.
constexpr int64_t search_pairs = 20'000, rough_pairs = 200'000, final_pairs = 3'000'000;
constexpr int rough_iterations = 12, final_iterations = 5;

/// Takes the offset to the whole pixel at which opposite rays agree best.
Misalignment search_offsets(const Geometry& rough, const ReducedScan& scan) {
  const int64_t reach = scan.grid().size[0] / 4;
  const auto change_at = [&](int64_t index) {
    return Misalignment{static_cast<double>(index - reach) * scan.grid().spacing.x};
  };
  std::vector<double> agreements(2 * reach + 1);
  parallel_for(std::ssize(agreements), [&](int64_t index) {
    agreements[index] = agreement_in(OppositeRays(rough, scan, change_at(index)).values(search_pairs));
  });
  return change_at(std::ranges::max_element(agreements) - agreements.begin());
}

/// Gauss-Newton steps on about as many pairs of rays.
Calibration refine(const Geometry& rough, const ReducedScan& scan, const Misalignment& start, int64_t pairs,
                   int iterations) {
  constexpr double longest_stride = 6, settled = 0.03;  // In OppositeRays::steps().
  const Misalignment step = OppositeRays::steps(scan);
  Calibration found{.change = start, .fits_roll = scan.shows_roll()};
  for (int iteration = 0; iteration < iterations; ++iteration) {
    const auto [steps, variance] = correction_for(OppositeRays(rough, scan, found.change).linearised(pairs));
    const Eigen::Vector2d stride = steps / std::max(1.0, steps.norm() / longest_stride);
    found.change = {found.change.offset + stride[0] * step.offset, found.change.roll + stride[1] * step.roll};
    found.deviation = {step.offset * std::sqrt(variance(0, 0)), step.roll * std::sqrt(variance(1, 1))};
    if (stride.norm() < settled) break;
  }
  found.agreement = agreement_in(OppositeRays(rough, scan, found.change).values(pairs));
  return found;
}

constexpr const char* calibration_record = "calibration";
/// Opposite rays that correlate less show mostly noise.
constexpr double least_agreement = 0.4;
/// Twice these standard errors stay within 0.2 pixel and 0.1 degrees.
constexpr double sure_offset_pixels = 0.1, sure_roll_degrees = 0.05;
/// An axis that is further off doubles the edges by more than a pixel.
constexpr double usable_axis_pixels = 0.5;
constexpr int64_t most_panel_pixels = 512;

}  // namespace

Geometry corrected(Geometry geometry, const Misalignment& change) {
  geometry.change_parameters([&](RtkView& view) {
    view.offset_x += change.offset;
    view.in_plane = wrap(view.in_plane + change.roll, 360);
  });
  return geometry;
}

void check_calibratable(const Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius != 0) throw InputError("calibration needs a flat detector; rebin the projections");
  if (detector.size[0] < 32 || detector.size[2] < 16) {
    throw InputError("calibration needs 32 columns and 16 views, and the projections measure {}; crop or bin less",
                     to_text(detector.size));
  }
  const double roll = radians(geometry.views.front().rtk().in_plane);
  constexpr double least_cosine = 0.7;  // About 45 degrees, beyond which the rows run along the axis.
  if (std::min(std::abs(std::cos(roll)), std::abs(detector.direction.column(0).x)) < least_cosine) {
    throw InputError(
        "calibration needs image rows that run across the rotation axis; transpose the projections instead of turning "
        "the detector or their direction matrix");
  }
  Findings mild;
  check_distances(geometry);
  if (const OrbitKind kind = kind_of_orbit(geometry, detector, std::nullopt); kind != OrbitKind::circle) {
    throw InputError(
        "calibration compares the opposite rays of a circle, and {}. Calibrate on a circular scan, and give this one's "
        "geometry without --calibrate",
        kind == OrbitKind::helix ? "this scan travels along the rotation axis, as on a helix"
                                 : "these rays are tilted out of the orbit's plane, as in laminography");
  }
  check_circular_orbit(geometry, detector, std::nullopt, mild);
  const Orbit orbit(geometry.source_angles());
  const double arc = orbit.arc(), steps = std::max(1.0, static_cast<double>(orbit.without_repeats().size() - 1));
  if (arc * (1 + 1.01 / steps) < pi) {
    throw InputError("calibration compares opposite rays, and an arc of {:.1f} degrees has none; it needs 180",
                     degrees(arc));
  }
}

Calibration calibrate(const Geometry& rough, const Source& views) {
  check_calibratable(rough, views.grid());
  const ReducedScan scan(views, Orbit(rough.source_angles()).without_repeats());
  Geometry reversed = rough;
  reversed.change_parameters([](RtkView& view) { view.gantry = wrap(-view.gantry, 360); });
  const auto rough_fit = [&](const Geometry& geometry) {
    return refine(geometry, scan, search_offsets(geometry, scan), rough_pairs, rough_iterations);
  };
  const Calibration forwards = rough_fit(rough), backwards = rough_fit(reversed);
  constexpr double least_rough_agreement = 0.1;  // Unrelated rays give 0.
  if (std::max(forwards.agreement, backwards.agreement) < least_rough_agreement) {
    throw InputError(
        "opposite rays agree for no position of the axis. Check the angles and the order of the files, and that the "
        "rough geometry puts the axis within a quarter of the detector's width of its place (see --neworigin)");
  }
  // Over a bare 180 degrees a smooth object fits either way, to about a thousandth.
  constexpr double least_gain = 2e-3, least_share_of_misfit = 0.05;
  const bool looks_reversed =
      backwards.agreement - forwards.agreement > std::max(least_share_of_misfit * (1 - forwards.agreement), least_gain);
  Calibration found = refine(looks_reversed ? reversed : rough, scan, (looks_reversed ? backwards : forwards).change,
                             final_pairs, final_iterations);
  found.looks_reversed = looks_reversed;
  return found;
}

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

bool holds_calibration(const Store& store) { return store.load(calibration_record).has_value(); }

Geometry calibrated_geometry(const Scan& scan, const Store& store) {
  return corrected(scan.geometry(), store.load_value<Misalignment>(calibration_record));
}

Calibrate::Calibrate(Scan& scan, GeometrySink geometry, SheetSink sheet, Findings& findings)
    : scan_(scan), geometry_(std::move(geometry)), sheet_(std::move(sheet)), findings_(findings) {
  scan.require_axis("calibration");
  check_calibratable(scan.geometry(), scan.grid());
}

void Calibrate::prepare(const Context& context) {
  scan_.prepare(context);
  calibrate_into_store(scan_, PoorFit::warns, context, findings_);
  geometry_(scan_.as_stored(calibrated_geometry(scan_, context.store)), context.monitor);
}

void Calibrate::compute(Range units, const Context& context) {
  if (sheet_) draw_sheet(context);
  context.monitor.advance(1);
  context.monitor.finished(units);
}

void Calibrate::draw_sheet(const Context& context) {
  const Source& views = scan_.views(context.store);
  const Geometry found = calibrated_geometry(scan_, context.store);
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

#include "ct/calibrate/calibrate.h"

#include "core/error.h"
#include "core/text.h"
#include "ct/calibrate/axis_search.h"
#include "ct/calibrate/opposite_rays.h"
#include "ct/calibrate/seam.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/field_of_view.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

/// What a fit may spend: views to read, and pairs of rays to compare in each step.
struct Effort {
  int64_t slots, pairs;
};
constexpr Effort rough_effort{128, 20'000};
constexpr int64_t seam_slots = 64;
constexpr std::array final_efforts{Effort{128, 100'000}, Effort{400, 1'000'000}, Effort{400, 3'000'000}};
constexpr int rough_iterations = 12, reversed_iterations = 3, final_iterations = 5;
/// A fit is not worth more effort once it places the axis this well, in the reduced scan's columns, and the roll.
constexpr double ample_axis_columns = 0.02, ample_roll_degrees = 0.007;

/// Small views cost so little to read that more are taken.
int64_t slots_for(int64_t slots, const Grid& detector) {
  constexpr int64_t cheap_pixels = 1 << 22;
  return std::clamp(cheap_pixels / (detector.size[0] * detector.size[1]) / 2 * 2, slots, final_efforts.back().slots);
}

/// How far a fit may put the axis from its place at the end of the detector, in columns.
double axis_error_of(const Calibration& found, const Grid& detector) {
  const double half_height = static_cast<double>(detector.size[1]) / 2 * detector.spacing.y;
  return std::hypot(found.deviation.offset, radians(found.deviation.roll) * half_height) / detector.spacing.x;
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
    if (found.fits_roll) found.offset_per_roll = step.offset / step.roll * variance(0, 1) / variance(1, 1);
    if (stride.norm() < settled) break;
  }
  found.agreement = agreement_in(OppositeRays(rough, scan, found.change).values(pairs));
  return found;
}

constexpr double least_rough_agreement = 0.1;  // Unrelated rays give 0.

Calibration fit_opposite_rays(const Geometry& rough, const Source& views) {
  const auto chosen = [&](const Effort& effort) {
    return views_with_opposites(rough, views.grid(), slots_for(effort.slots, views.grid()));
  };
  ReducedScan scan(views, chosen(rough_effort));
  const auto rough_fit = [&](const Geometry& geometry, double roll, int iterations) {
    Calibration best{.agreement = -HUGE_VAL};
    for (const Misalignment& likely : likely_offsets(geometry, scan)) {
      const Calibration fit = refine(geometry, scan, {likely.offset, roll}, rough_effort.pairs, iterations);
      if (fit.agreement > best.agreement) best = fit;
    }
    return best;
  };
  Calibration found = rough_fit(rough, 0, rough_iterations);
  Geometry reversed = rough;
  bool looks_reversed = false;
  if (!rough.parallel()) {
    reversed.change_parameters([](RtkView& view) { view.gantry = wrap(-view.gantry, 360); });
    constexpr double fair_agreement = 0.7;  // The other direction then only has to improve on this fit.
    const Calibration backwards = found.agreement > fair_agreement
                                      ? rough_fit(reversed, found.change.roll, reversed_iterations)
                                      : rough_fit(reversed, 0, rough_iterations);
    // Over a bare 180 degrees a smooth object fits either way, to about a thousandth.
    constexpr double least_gain = 2e-3, least_share_of_misfit = 0.05;
    looks_reversed =
        backwards.agreement - found.agreement > std::max(least_share_of_misfit * (1 - found.agreement), least_gain);
    if (looks_reversed) found = backwards;
  }
  if (found.agreement < least_rough_agreement) return found;
  for (const Effort& effort : final_efforts) {
    if (ChosenViews more = chosen(effort); std::ssize(more.views) > scan.grid().size[2])
      scan = ReducedScan(views, std::move(more));
    found = refine(looks_reversed ? reversed : rough, scan, found.change, effort.pairs, final_iterations);
    if (axis_error_of(found, scan.grid()) < ample_axis_columns && found.deviation.roll < ample_roll_degrees) break;
  }
  found.looks_reversed = looks_reversed;
  return found;
}

/// An upright detector has much faster kernels, and a roll that is neither sure nor large is not worth them.
void drop_negligible_roll(const Geometry& rough, const Grid& detector, Calibration& found) {
  constexpr double within_errors = 3, most_pixels = 0.2;
  const double given = std::remainder(rough.views.front().rtk().in_plane, 180), roll = given + found.change.roll;
  const double corner =
      norm({last_index(detector).x * detector.spacing.x, last_index(detector).y * detector.spacing.y, 0}) / 2;
  if (!found.fits_roll || std::abs(roll) > within_errors * found.deviation.roll ||
      std::abs(radians(roll)) * corner > most_pixels * detector.spacing.x)
    return;
  found.change = {found.change.offset - found.offset_per_roll * roll, 0 - given};
}

constexpr const char* calibration_record = "calibration";
/// Opposite rays that correlate less show mostly noise.
constexpr double least_agreement = 0.4;
/// Twice these standard errors stay within 0.2 pixel and 0.1 degrees.
constexpr double sure_offset_pixels = 0.1, sure_roll_degrees = 0.05;
/// An axis that is further off doubles the edges by more than a pixel.
constexpr double usable_axis_pixels = 0.5;
/// A half turn shows its axis only at its ends, and a wrong axis there smears edges without doubling them.
constexpr double usable_share_in_half_turn = 1.0 / 400;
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
  Calibration found =
      is_half_turn(rough)
          ? fit_seam(rough, ReducedScan(views, views_near_ends(rough, slots_for(seam_slots, views.grid()))))
          : fit_opposite_rays(rough, views);
  if (found.agreement < least_rough_agreement) {
    throw InputError(
        "opposite rays agree for no position of the axis. Check the angles and the order of the files. Unless the scan "
        "is a whole turn, the axis must be within a quarter of the detector's width of its middle, or of where the "
        "rough geometry puts it (see --neworigin)");
  }
  drop_negligible_roll(rough, views.grid(), found);
  return found;
}

void calibrate_into_store(Scan& scan, PoorFit poor_fit, const Context& context, Findings& findings) {
  Monitor& monitor = context.monitor;
  const Source& views = scan.unmended_views();
  const HostStage stage(monitor, "calibrate");
  const Calibration found = calibrate(scan.geometry(), views);
  const Geometry geometry = corrected(scan.geometry(), found.change);
  const double pixel = views.grid().spacing.x, offset_error = found.deviation.offset / pixel;
  monitor.note(fmt::format("Axis offset: changed by {:+.2f} +- {:.2f} pixels, to {:.4f} mm",
                           found.change.offset / pixel, offset_error, geometry.views.front().rtk().offset_x));
  monitor.note(found.fits_roll
                   ? fmt::format("Detector roll: changed by {:+.3f} +- {:.3f} degrees, to {:.3f}", found.change.roll,
                                 found.deviation.roll, std::remainder(geometry.views.front().rtk().in_plane, 360))
                   : "Detector roll: kept, as the views do not show it");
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
  const double axis_error = axis_error_of(found, views.grid());
  const double usable =
      std::max(usable_axis_pixels,
               is_half_turn(geometry) ? usable_share_in_half_turn * static_cast<double>(views.grid().size[0]) : 0);
  if (poor_fit == PoorFit::refuses && found.looks_reversed) {
    throw InputError(
        "the rotation direction looks reversed: opposite rays agree better with the angles negated. Negate them, or "
        "the --arc; to keep them, leave out --calibrate");
  }
  if (poor_fit == PoorFit::refuses && !(found.agreement > least_agreement && axis_error < usable)) {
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
  Geometry geometry = corrected(scan.geometry(), store.load_value<Misalignment>(calibration_record));
  // To the digits of a geometry file, so that calibrating first gives the same bits as --calibrate.
  geometry.change_parameters([](RtkView& view) {
    for (double* value : {&view.offset_x, &view.in_plane})
      *value = parse_number(fmt::format("{:.15g}", *value)).value_or(*value);
  });
  return geometry;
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

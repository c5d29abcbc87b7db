#include "ct/calibrate/calibration.h"

#include "core/error.h"
#include "core/parallel.h"
#include "ct/calibrate/opposite_rays.h"
#include "ct/geometry/circular_scan.h"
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
  constexpr double least_agreement = 0.1;  // Unrelated rays give 0.
  if (std::max(forwards.agreement, backwards.agreement) < least_agreement) {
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

}  // namespace twinvox::ct

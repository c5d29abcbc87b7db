#include "ct/calibrate/calibration.h"

#include "core/error.h"
#include "core/parallel.h"
#include "ct/calibrate/opposite_rays.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

/// Takes the offset to the whole pixel at which opposite rays agree best.
Misalignment search_offsets(const Geometry& rough, const ReducedScan& scan) {
  const int64_t reach = scan.grid().size[0] / 4;
  const auto change_at = [&](int64_t index) {
    return Misalignment{static_cast<double>(index - reach) * scan.grid().spacing.x};
  };
  std::vector<double> agreements(2 * reach + 1);
  parallel_for(std::ssize(agreements), [&](int64_t index) {
    agreements[index] = agreement_in(OppositeRays(rough, scan, change_at(index)).values(20'000));
  });
  return change_at(std::ranges::max_element(agreements) - agreements.begin());
}

/// Gauss-Newton steps on about as many pairs of rays.
Calibration refine(const Geometry& rough, const ReducedScan& scan, const Misalignment& start, int64_t pairs,
                   int iterations) {
  constexpr double longest_stride = 6, settled = 0.03;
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
  if (std::min(std::abs(std::cos(roll)), std::abs(detector.direction.column(0).x)) < 0.7) {
    throw InputError(
        "calibration needs image rows that run across the rotation axis; transpose the projections instead of turning "
        "the detector or their direction matrix");
  }
  Findings mild;
  check_distances(geometry);
  check_circular_orbit(geometry, detector, std::nullopt, mild);
  const Orbit orbit(geometry.source_angles(), 2 * pi);
  const double arc = orbit.arc(), steps = std::max(1.0, static_cast<double>(orbit.without_repeats().size() - 1));
  if (arc * (1 + 1.01 / steps) < pi) {
    throw InputError("calibration compares opposite rays, and an arc of {:.1f} degrees has none; it needs 180",
                     degrees(arc));
  }
}

Calibration calibrate(const Geometry& rough, const Source& views) {
  check_calibratable(rough, views.grid());
  const ReducedScan scan(views, Orbit(rough.source_angles(), 2 * pi).without_repeats());
  Geometry reversed = rough;
  reversed.change_parameters([](RtkView& view) { view.gantry = wrap(-view.gantry, 360); });
  const auto rough_fit = [&](const Geometry& geometry) {
    return refine(geometry, scan, search_offsets(geometry, scan), 200'000, 12);
  };
  const Calibration forwards = rough_fit(rough), backwards = rough_fit(reversed);
  if (std::max(forwards.agreement, backwards.agreement) < 0.1) {
    throw InputError(
        "opposite rays agree for no position of the axis. Check the angles and the order of the files, and that the "
        "rough geometry puts the axis within a quarter of the detector's width of its place (see --neworigin)");
  }
  // Over a bare half turn a smooth object fits either way, to about a thousandth.
  const bool looks_reversed =
      backwards.agreement - forwards.agreement > std::max(0.05 * (1 - forwards.agreement), 2e-3);
  Calibration found =
      refine(looks_reversed ? reversed : rough, scan, (looks_reversed ? backwards : forwards).change, 3'000'000, 5);
  found.looks_reversed = looks_reversed;
  return found;
}

}  // namespace twinvox::ct

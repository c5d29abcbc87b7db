// Scans that go wrong in other tools, judged against the object itself: a ball of density 1.

#include <gmock/gmock.h>

#include "ct/fdk/reconstruct.h"
#include "ct/phantom/phantom.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

const Grid strip = centred_grid({256, 3, 1}, {1.5, 1.5, 1});

ct::Geometry scan_of(ct::RtkView view, double arc, double offset = 0) {
  view.offset_x += offset;
  return ct::circular_geometry(view, std::llround(std::abs(arc)), arc);
}

const ct::RtkView usual{.sid = 600, .sdd = 900};

Findings findings_of(const ct::Geometry& geometry, const ct::RedundancyOptions& options = {}) {
  Findings findings;
  const ct::Redundancy redundancy(geometry, strip, options, findings);
  return findings;
}

class Weights : public OnBackend {
 protected:
  /// The largest error of the central slice, inside a ball that is off the axis.
  static double shading(const ct::Geometry& geometry, double radius, const ct::RedundancyOptions& options = {},
                        Grid detector = strip) {
    const Vec3 centre{0.15 * radius, 0, -0.1 * radius};
    const Ellipsoid ball{centre, {{{1 / radius, 0, 0}, {0, 1 / radius, 0}, {0, 0, 1 / radius}}}, 1};
    detector.size[2] = std::ssize(geometry.views);
    std::vector<float> pixels(detector.samples());
    ct::project(backend(), {&ball, 1}, geometry, detector, {0, detector.size[2]}, pixels);
    Grid slice = centred_grid({41, 1, 41}, {radius / 40, 1, radius / 40});
    slice.origin = slice.origin + centre;
    Findings ignored;
    const ct::FdkProblem problem(geometry, detector, slice, {options}, ignored);
    double worst = 0;
    for (const double value : ct::reconstruct(problem, ArraySource(detector, pixels), backend()))
      worst = std::max(worst, std::abs(value - 1));
    return worst;
  }
};
TWINVOX_ON_BOTH_BACKENDS(Weights);

TEST_P(Weights, DisplacedScansAreFlatForEverySignAndDirection) {
  for (const auto method : {ct::DisplacedWeights::field_of_view, ct::DisplacedWeights::basic}) {
    for (const double share : {0.25, -0.25, 0.4, -0.4}) {
      for (const double arc : {360, -360}) {
        for (const ct::RtkView& view : {usual, ct::RtkView{.sid = -600, .sdd = -900}}) {
          EXPECT_LT(shading(scan_of(view, arc, share * 384), 150, {method}), 0.004)
              << share << " " << arc << " " << view.sid;
        }
      }
    }
  }
  EXPECT_GT(shading(scan_of(usual, 360, 96), 150, {ct::DisplacedWeights::none}), 0.1);
}

TEST_P(Weights, FollowAMirroredDetector) {
  const Grid mirrored = centred_grid(strip.size, strip.spacing, {{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}});
  EXPECT_LT(shading(scan_of(usual, 360, 130), 150, {}, mirrored), 0.0015);
  EXPECT_LT(shading(scan_of(usual, 220), 100, {}, mirrored), 0.0015);
}

TEST_P(Weights, ShortScansAreFlat) {
  for (const ct::RtkView& view : {usual, ct::RtkView{.gantry = 300, .sid = -600, .sdd = -900},
                                  ct::RtkView{.in_plane = 180, .sid = 600, .sdd = 900},
                                  ct::RtkView{.sid = 600, .sdd = 900, .source_x = 40, .offset_x = -20}}) {
    for (const double arc : {220, -220})
      EXPECT_LT(shading(scan_of(view, arc), 100), 0.0015) << view.sid << " " << view.in_plane << " " << arc;
  }
}

TEST_P(Weights, AnOffsetDoesNotShadeAShortScan) {
  for (const double offset : {0.4, 15.0, -70.0}) EXPECT_LT(shading(scan_of(usual, 220, offset), 60), 0.0015) << offset;
}

TEST_P(Weights, ParallelBeamsAreFlatOverAnyArc) {
  for (const double arc : {180, 181, 270, 360}) EXPECT_LT(shading(scan_of({.sid = 600}, arc), 120), 0.0015) << arc;
  EXPECT_LT(shading(scan_of({.sid = 600}, 360, 130), 220), 0.0015);
}

TEST_P(Weights, UnevenAndRepeatedViewsAreFlat) {
  ct::Geometry geometry = scan_of(usual, 540, 100);
  geometry.change_parameters([&](ct::RtkView& view) { view.gantry += 20 * std::sin(radians(view.gantry)); });
  EXPECT_LT(shading(geometry, 150), 0.0015);
}

TEST_P(Weights, FollowAFieldOfViewOffTheAxis) {
  ct::Geometry geometry = scan_of(usual, 360, 100);
  geometry.change_parameters([&](ct::RtkView& view) { view.offset_x += 30 * std::cos(radians(view.gantry)); });
  EXPECT_LT(shading(geometry, 130), 0.0015);
}

TEST(Parker, OppositeRaysAddUpToTwo) {
  check_property(300, [] {
    const double fan = any_real(-0.3, 0.3), arc = pi + any_real(0.61, 2.5), travelled = any_real(0, arc);
    const double opposite = wrap(travelled + pi - 2 * fan);
    const double sum =
        ct::parker_weight(arc, travelled, fan) + (opposite <= arc ? ct::parker_weight(arc, opposite, -fan) : 0);
    RC_ASSERT(std::abs(sum - 2) < 1e-9);
  });
}

TEST(FieldOfView, FindsTheCircleThatThreeSidesTouch) {
  check_property(200, [] {
    const ct::Circle circle{any_real(-50, 50), any_real(-50, 50), any_real(-20, 80)};
    std::vector<ct::HalfPlane> sides;
    for (int side = 0; side < 30; ++side) {
      const bool touches = side % 10 == 9;
      const double angle = touches ? radians(12 * side) + any_real(-0.4, 0.4) : any_real(0, 2 * pi);
      const double x = std::cos(angle), z = std::sin(angle);
      sides.push_back({x, z, circle.radius - x * circle.x - z * circle.z + (touches ? 0 : any_real(0, 30))});
    }
    const ct::Circle found = ct::largest_circle_within(sides);
    RC_ASSERT(std::hypot(found.x - circle.x, found.z - circle.z, found.radius - circle.radius) < 1e-5);
  });
}

TEST(Findings, NameTheWeightsAndTheOverlap) {
  const Findings findings = findings_of(scan_of(usual, 360, 150));
  EXPECT_THAT(findings.notes, Contains(HasSubstr("Displaced-detector weighting: applied")));
  EXPECT_NEAR(std::get<double>(findings.details.at("overlap_pixels")), 255 - 2 * 150 / 1.5, 1e-3);
  EXPECT_THAT(findings.warnings, IsEmpty());
  EXPECT_THAT(findings_of(scan_of(usual, 220)).notes, Contains(HasSubstr("Parker weighting: applied")));
}

TEST(Findings, AJawDisplacesTheFieldOfView) {
  ct::RtkView collimated = usual;
  collimated.jaw_u_low = 20;
  const Findings findings = findings_of(scan_of(collimated, 360));
  EXPECT_NEAR(std::get<double>(findings.details.at("overlap_pixels")), 40, 1e-3);
}

TEST(Findings, AFewViewsOverAWholeTurnAreNoShortScan) {
  const Findings findings = findings_of(ct::circular_geometry(usual, 12, 360));
  EXPECT_FALSE(std::get<bool>(findings.details.at("parker_weighting")));
  EXPECT_THAT(findings.warnings, Contains(HasSubstr("30 degrees apart")));
}

TEST(Findings, WarnOfMissingData) {
  EXPECT_THAT(findings_of(scan_of(usual, 150)).warnings, Contains(HasSubstr("under the 180")));
  EXPECT_THAT(findings_of(scan_of({.sid = 600}, 120)).warnings, Contains(HasSubstr("under the 180")));
  EXPECT_THAT(findings_of(scan_of({.sid = 600, .sdd = 900, .source_x = 40, .offset_x = -20}, 190)).warnings,
              Contains(HasSubstr("its rays need")));
  EXPECT_THAT(findings_of(scan_of(usual, 220, 100)).warnings, Contains(HasSubstr("needs a whole turn")));
  EXPECT_THAT(findings_of(scan_of(usual, 360, 188)).warnings, Contains(HasSubstr("too narrow")));
  ct::Geometry two_arcs = scan_of(usual, 260);
  two_arcs.views.erase(two_arcs.views.begin() + 100, two_arcs.views.begin() + 140);
  EXPECT_THAT(findings_of(two_arcs).warnings, Contains(HasSubstr("second gap")));
}

TEST(Findings, AnAxisOffCentreInAParallelHalfTurnIsNoDisplacedDetector) {
  EXPECT_THAT(findings_of(scan_of({.sid = 600}, 180, 40)).warnings, testing::IsEmpty());
  EXPECT_THAT(findings_of(scan_of({.sid = 600}, 180, 150)).warnings, Contains(HasSubstr("needs a whole turn")));
}

TEST(Findings, RefuseWhatNoWeightsCanMend) {
  for (const double arc : {360, 220}) {
    EXPECT_THAT(input_error_of([&] { findings_of(scan_of(usual, arc, 200)); }), HasSubstr("axis misses the detector"));
  }
  ct::Geometry both_sides = scan_of(usual, 220, 150);
  for (const ct::View& view : scan_of(usual, 220, -150).views) both_sides.views.push_back(view);
  EXPECT_THAT(input_error_of([&] { findings_of(both_sides); }), HasSubstr("other side"));
  EXPECT_THAT(input_error_of([&] { findings_of(scan_of({.sdd = 900}, 360)); }), HasSubstr("source-to-isocentre"));
}

}  // namespace
}  // namespace twinvox::test

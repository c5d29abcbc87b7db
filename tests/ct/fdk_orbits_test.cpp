// Filtered backprojection of laminography and from a cylindrical detector.

#include "ct/geometry/detector_map.h"
#include "tests/ct/orbit_scan.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

OrbitScan tilted_scan(const ct::RtkView& first, double arc = 360) {
  return {ct::circular_geometry(first, 90, arc), centred_grid({80, 80, 1}, {2.8, 2.8, 1}),
          centred_grid({24, 9, 24}, {4, 4, 4})};
}

class FdkOrbits : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(FdkOrbits);

TEST_P(FdkOrbits, LaminographyHasTheRightScaleOnAnyDetector) {
  for (const ct::RtkView& view : {ct::RtkView{.out_of_plane = 30, .sid = 400, .sdd = 600},
                                  {.out_of_plane = -50, .in_plane = 180, .sid = 400, .sdd = 600, .offset_x = 8},
                                  {.out_of_plane = 30, .in_plane = 25, .sid = 400, .sdd = 600},
                                  {.sid = 400, .sdd = 600, .source_y = 300, .offset_y = -150},
                                  {.out_of_plane = 40, .sid = 400}})
    EXPECT_LT(tilted_scan(view).error_on(backend(), rods()), 0.015) << view.out_of_plane << " " << view.in_plane;
}

TEST_P(FdkOrbits, LaminographyGivesOneVolumeWhereverItsDetectorLies) {
  const std::vector body{ellipsoid_of({}, {40, 10, 36}, 0.02), ellipsoid_of({14, 2, 8}, {12, 6, 12}, 0.02)};
  for (const double sdd : {600, 0}) {
    const OrbitScan facing = tilted_scan({.out_of_plane = 45, .sid = 400, .sdd = sdd});
    const std::vector<float> expected = facing.volume_of(backend(), body);
    for (const bool turns : {true, false}) {
      OrbitScan lying = facing;
      lying.change_vectors([&](ct::ViewVectors& view) {
        if (!turns) view.u = {1, 0, 0};
        view.v = cross(view.u, {0, 1, 0});
      });
      const std::vector<float> pixels = integrals_of(body, lying.geometry, lying.detector).samples;
      lying.move_up(700), lying.volume.origin.y += 700;
      const double error = relative_l2(lying.reconstruct(backend(), pixels, {}, {2}), expected);
      EXPECT_LT(error, 0.08) << sdd << " " << turns;
    }
  }
}

TEST_P(FdkOrbits, ACylindricalDetectorTakesEveryWeightOfAFlatOne) {
  struct Case {
    ct::RtkView view;
    double arc, radius;
  };
  for (const auto& [view, arc, radius] : {Case{{.sid = 150, .sdd = 250}, 360, 250},
                                          {{.sid = 150, .sdd = 250}, 240, 250},
                                          {{.in_plane = 2, .sid = 150, .sdd = 250, .offset_x = 70}, 360, 250},
                                          {{.sid = 150, .sdd = 250}, 360, 160},
                                          {{.out_of_plane = 25, .sid = 300, .sdd = 450}, 360, 450}}) {
    OrbitScan scan{ct::circular_geometry(view, 120, arc), centred_grid({80, 40, 1}, {2.8, 2.8, 1}),
                   centred_grid({24, 3, 24}, {4, 4, 4})};
    scan.geometry.cylinder_radius = radius;
    EXPECT_LT(scan.error_on(backend(), rods()), 0.015) << arc << " " << radius << " " << view.offset_x;
  }
}

TEST(Orbits, TheSeenRegionOfLaminographyIsWhatEveryViewSees) {
  for (const double sdd : {600, 0}) {
    OrbitScan scan = tilted_scan({.out_of_plane = 35, .sid = 400, .sdd = sdd, .offset_x = 9});
    scan.move_up(50);
    const ct::SeenRegion region(scan.geometry, scan.stack(), true);
    const Grid fitted = region.grid({}, {});
    check_property(300, [&] {
      const Vec3 point{any_real(-100, 100), any_real(-70, 170), any_real(-100, 100)};
      double margin = HUGE_VAL;
      for (int64_t view = 0; view < 90; ++view) {
        const Vec3 pixel = ct::DetectorMap(scan.geometry, view, scan.detector).pixel(point);
        margin = std::min({margin, pixel.x, pixel.y, 79 - pixel.x, 79 - pixel.y});
      }
      RC_ASSERT(std::abs(margin) < 0.1 || region.contains(point) == (margin > 0));
      const Vec3 index = fitted.to_index() * (point - fitted.origin);
      for (int axis = 0; axis < 3 && margin > 0.1; ++axis)
        RC_ASSERT(index[axis] > -0.5 && index[axis] < fitted.size[axis]);
    });
  }
}

TEST(Orbits, ADetectorMapUndoesTheRays) {
  check_property(50, [] {
    ct::Geometry geometry = ct::circular_geometry({any_real(0, 360), any_real(-40, 40), any_real(0, 360), 300,
                                                   500.0 * any_integer(0, 1), 4, -9, any_real(-30, 30), 20},
                                                  1, 360);
    geometry.cylinder_radius = std::array{0, 500, 300, -900}[any_integer(0, 3)];
    const Grid detector = centred_grid({100, 50, 1}, {2, 3, 1});
    const Vec3 pixel{any_real(0, 99), any_real(0, 49), 1};
    const Ray ray = ct::rays_of(geometry, 0, detector).through(pixel.x, pixel.y);
    RC_ASSERT(norm(ct::DetectorMap(geometry, 0, detector).pixel(ray.origin - 200 * ray.direction) - pixel) < 1e-8);
  });
}

TEST(Orbits, FdkNamesTheLaminographyThatItCannotTake) {
  using testing::HasSubstr;
  const ct::RtkView tilted{.out_of_plane = 30, .sid = 400, .sdd = 600};
  EXPECT_THAT(tilted_scan(tilted).warnings(), HasSubstr("misses the frequencies within 30 degrees"));
  EXPECT_THAT(tilted_scan(tilted, 240).refusal(), points_to_cg("needs a whole turn"));
  OrbitScan scan = tilted_scan(tilted);
  scan.geometry.change_parameters(
      [](ct::RtkView& view) { view.out_of_plane += 3 * std::sin(radians(2 * view.gantry)); });
  EXPECT_THAT(scan.refusal(), points_to_cg("tilt changes"));
  expect_no_redundancy_weights(tilted_scan(tilted));
}

}  // namespace
}  // namespace twinvox::test

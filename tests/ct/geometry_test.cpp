#include "ct/geometry/geometry.h"

#include "cpu/backend.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/field_of_view.h"
#include "ct/phantom/phantom.h"
#include "ct/projector/projector.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

/// Right angles are frequent, since Euler angles are singular there.
Mat3 any_rotation() {
  const auto angle = [] { return any_integer(0, 1) == 0 ? 90.0 * any_integer(0, 3) : any_real(0, 360); };
  return ct::axis_rotation(0, angle()) * ct::axis_rotation(2, angle()) * ct::axis_rotation(0, angle());
}

/// What RTK's parameters cannot describe: the pixels are skewed and of any size, and a parallel beam is oblique.
ct::ViewVectors any_skewed_view(bool parallel) {
  const auto [u, v, normal] = any_rotation().rows;
  return {parallel ? any_vector(0.3) - normal : 300 * normal + any_vector(40), -100 * normal + any_vector(10),
          u + any_vector(0.15), v + any_vector(0.15), parallel};
}

TEST(SeenRegion, ThePartOfALineIsWhatItContains) {
  check_property(200, [] {
    const ct::RtkView view{.sid = 300, .sdd = any_integer(0, 1) * 450.0, .offset_x = any_real(-40, 40)};
    const ct::SeenRegion seen(ct::circular_geometry(view, 24, 360), centred_grid({64, 48, 24}, {2, 2, 1}), true);
    const Vec3 start = any_vector(50), step = any_real(0.5, 3) * any_rotation().rows[0];
    const Range indices{any_integer(-80, 0), any_integer(1, 80)}, part = seen.part_of_line(start, step, indices);
    for (int64_t index = indices.begin; index < indices.end; ++index)
      RC_ASSERT(part.contains(index) == seen.contains(start + static_cast<double>(index) * step));
  });
}

TEST(View, VectorsComeBackFromTheirParameters) {
  check_property(500, [] {
    const auto [u, v, normal] = any_rotation().rows;
    const bool parallel = any_integer(0, 1) == 1;
    const Vec3 detector = any_vector(500);
    const double depth = dot(detector, normal);
    const Vec3 source = parallel ? -2 * depth * normal : any_vector(500);
    RC_PRE(std::abs(parallel ? depth : dot(source, normal) - depth) > 1);
    const ct::ViewVectors back = ct::View(ct::View(ct::ViewVectors{source, detector, u, v, parallel}).rtk()).vectors();
    RC_ASSERT(back.parallel == parallel);
    RC_ASSERT(norm(back.source - source) + norm(back.detector - detector) < 1e-10);
    RC_ASSERT(norm(back.u - u) + norm(back.v - v) < 1e-13);
  });
}

TEST(View, ParametersComeBackFromTheirVectors) {
  check_property(200, [] {
    const double sign = any_integer(0, 1) == 0 ? 1 : -1;
    const ct::RtkView given{any_real(0, 360),          any_real(-85, 85), any_real(0, 360),
                            sign * any_real(100, 900), sign * 1000,       any_real(-50, 50),
                            any_real(-50, 50),         any_real(-50, 50), any_real(-50, 50)};
    RC_ASSERT(bool(ct::View(given).rtk() == given));
    const ct::RtkView found = ct::View(ct::View(given).vectors()).rtk();
    using ct::RtkView;
    for (const auto angle : {&RtkView::gantry, &RtkView::out_of_plane, &RtkView::in_plane})
      RC_ASSERT(std::abs(std::remainder(found.*angle - given.*angle, 360)) < 1e-11);
    for (const auto length :
         {&RtkView::sid, &RtkView::sdd, &RtkView::source_x, &RtkView::source_y, &RtkView::offset_x, &RtkView::offset_y})
      RC_ASSERT(std::abs(found.*length - given.*length) < 1e-10);
  });
}

TEST(View, PixelMapTakesEachRayToItsPixel) {
  check_property(200, [] {
    const ct::ViewVectors view = any_skewed_view(any_integer(0, 1) == 1);
    const Grid detector = centred_grid({40, 30, 1}, {2, 3, 1}, ct::axis_rotation(2, any_real(0, 360)));
    const Vec3 index{any_real(0, 39), any_real(0, 29), 0}, place = detector.position(index);
    const Vec3 pixel = view.detector + place.x * view.u + place.y * view.v;
    const Vec3 point = pixel + any_real(0, 0.9) * (view.parallel ? 200 * view.source : view.source - pixel);
    const PixelMap map = ct::View(view).pixel_map(detector);
    RC_ASSERT(std::hypot(map.u(point) / map.w(point) - index.x, map.v(point) / map.w(point) - index.y) < 1e-9);
    RC_ASSERT(std::abs(map.w({}) - 1) < 1e-14);
  });
}

TEST(View, FdkFindsItsOrbitInTheVectors) {
  const Grid detector = centred_grid({48, 20, 40}, {3, 3, 1}), volume = centred_grid({15, 9, 14}, {4, 4, 4});
  const std::vector<float> pixels = noise(detector.samples());
  const auto reconstruct = [&](const ct::Geometry& geometry) {
    Findings ignored;
    return ct::reconstruct({geometry, detector, volume, {}, ignored}, ArraySource(detector, pixels),
                           *cpu::make_backend());
  };
  for (const auto& [first, arc] : {std::pair(ct::RtkView{7, 2, 1, 500, 750, 3, -2, 40, 5}, 360),
                                   {{.sid = -500, .sdd = -750}, 230},
                                   {{.sid = 500, .offset_x = 2}, 180}}) {
    const ct::Geometry stated = ct::circular_geometry(first, 40, arc);
    ct::Geometry derived = stated;
    for (ct::View& view : derived.views) view = ct::View(view.vectors());
    EXPECT_LT(relative_l2(reconstruct(derived), reconstruct(stated)), 1e-6) << arc;
  }
}

class AnyTrajectory : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(AnyTrajectory);

TEST_P(AnyTrajectory, ProjectionsAreExactLineIntegrals) {
  constexpr double radius = 40, sigma = 12;
  const Vec3 centre{6, -4, 9};
  const Ellipsoid ball{centre, {{{1 / radius, 0, 0}, {0, 1 / radius, 0}, {0, 0, 1 / radius}}}, 1};
  const Grid detector = centred_grid({23, 19, 3}, {5, 6, 1}), volume = centred_grid({64, 62, 66}, {2, 2, 2});
  std::vector<float> gaussian;
  for (int64_t at = 0; at < volume.samples(); ++at) {
    const double distance = norm(volume.position(to_vector({at % 64, at / 64 % 62, at / 64 / 62})) - centre);
    gaussian.push_back(static_cast<float>(std::exp(-std::pow(distance / sigma, 2) / 2)));
  }
  check_property(20, [&] {
    const bool parallel = any_integer(0, 1) == 1;
    ct::Geometry geometry;
    std::vector<double> chords, integrals;
    for (int count = 0; count < 3; ++count) {
      const ct::ViewVectors view = any_skewed_view(parallel);
      geometry.views.emplace_back(view);
      for (int at = 0; at < 23 * 19; ++at) {
        const Vec3 place = detector.position(to_vector({at % 23, at / 23, 0}));
        const Vec3 pixel = view.detector + place.x * view.u + place.y * view.v;
        const Vec3 ray = parallel ? view.source : pixel - view.source;
        const double miss = norm(cross(ray, centre - pixel)) / norm(ray);
        chords.push_back(2 * std::sqrt(std::max(0.0, radius * radius - miss * miss)));
        integrals.push_back(std::sqrt(2 * pi) * sigma * std::exp(-std::pow(miss / sigma, 2) / 2));
      }
    }
    std::vector<float> pixels(detector.samples());
    ct::project(backend(), {&ball, 1}, geometry, detector, {0, 3}, pixels);
    RC_ASSERT(relative_l2(pixels, chords) < 1e-6);
    // Linear interpolation blurs by a variance of a sixth of a voxel squared, which costs this Gaussian about 0.3%.
    ct::Projector(backend(), {}, geometry, detector, volume).project({0, 3}, gaussian, pixels);
    RC_ASSERT(relative_l2(pixels, integrals) < 5e-3);
  });
}

}  // namespace
}  // namespace twinvox::test

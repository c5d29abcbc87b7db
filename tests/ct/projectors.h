#pragma once

#include <hwy/targets.h>

#include <numeric>
#include <random>

#include "ct/projector/projector.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

// What the tests of the projectors share.

namespace twinvox::test {

class Projectors : public OnBackend {};

inline const ct::ProjectorChoice joseph_pair, footprint_pair{ct::RaySum::footprint, ct::Backprojection::footprint};

inline std::vector<float> projected_by(const ct::Projector& projector, const Grid& detector,
                                       const std::vector<float>& voxels) {
  std::vector<float> pixels(detector.samples(), NAN);
  projector.project({0, detector.size[2]}, voxels, pixels);
  return pixels;
}

inline std::vector<float> spread_by(const ct::Projector& projector, const Grid& detector,
                                    const std::vector<float>& pixels) {
  std::vector<float> voxels(projector.volume().samples(), NAN);
  projector.backproject({0, detector.size[2]}, pixels, voxels);
  return voxels;
}

inline Vec3 centre_of(const Grid& grid, int64_t at) {
  return grid.position(
      to_vector({at % grid.size[0], at / grid.size[0] % grid.size[1], at / grid.size[0] / grid.size[1]}));
}

struct NamedScan {
  std::string name;
  ct::Geometry geometry;
  Grid detector, volume;
};

/// Every kind of orbit, detector and volume.
inline std::vector<NamedScan> all_kinds_of_scan() {
  constexpr int64_t views = 8;
  const Grid detector = centred_grid({21, 17, views}, {6, 7, 1}), volume = centred_grid({23, 19, 21}, {2.5, 3, 2.8});
  std::mt19937 random(1);
  const auto angle = [&] { return static_cast<double>(random() % 3600) / 10; };
  const auto orbit = [](const std::function<void(ct::RtkView&)>& change, double radius = 0) {
    ct::Geometry geometry = ct::circular_geometry({.sid = 200, .sdd = 300, .offset_x = 4}, views, 360);
    geometry.change_parameters(change);
    geometry.cylinder_radius = radius;
    return geometry;
  };
  const auto circle = [](ct::RtkView& /*view*/) {};
  const auto helix = [](ct::RtkView& view) { view.source_y = view.offset_y = (view.gantry - 150) / 3; };
  const auto robot = [&](ct::RtkView& view) { view.out_of_plane = angle(), view.in_plane = angle(); };
  const auto tilt = [](ct::RtkView& view) { view.out_of_plane = 30; };
  const Grid skewed = centred_grid({21, 17, views}, {6, 7, 1}, {{{1, 0.6, 0}, {0, 0.8, 0}, {0, 0, 1}}});
  const Grid tall = centred_grid({13, 60, views}, {9, 2, 1}), thin = centred_grid({23, 1, 21}, {2.5, 1, 2.8});
  return {
      {"circle", orbit(circle), detector, volume},
      {"circle of many rows", orbit(circle), tall, volume},
      {"one rolled view", orbit([](auto& view) { view.in_plane = view.gantry == 90 ? 3 : 0; }), tall, volume},
      {"rolled", orbit([](auto& view) { view.in_plane = 1; }), detector, volume},
      {"parallel", orbit([](auto& view) { view.sdd = 0; }), detector, volume},
      {"helix", orbit(helix), centred_grid({21, 4, views}, {6, 7, 1}), volume},
      {"helix of many rows", orbit(helix), centred_grid({21, 50, views}, {6, 0.7, 1}), volume},
      {"laminography", orbit(tilt), detector, volume},
      {"two circles", orbit([](auto& view) {
         if (view.gantry > 100) view.out_of_plane = std::exchange(view.gantry, 0);
       }),
       detector, volume},
      {"robot", orbit(robot), detector, volume},
      {"parallel robot", orbit([&](auto& view) { robot(view), view.sdd = 0; }), detector, volume},
      {"long pixels", orbit(robot), tall, volume},
      {"cylinder", orbit(helix, 300), tall, volume},
      {"tilted cylinder", orbit(robot, 170), skewed, volume},
      {"skewed pixels", orbit(tilt), skewed, volume},
      {"oblique volume", orbit(tilt), detector,
       centred_grid({13, 9, 11}, {4, 9, 2}, {{{0.6, -0.8, 0}, {0, 0, 1}, {0.8, 0.6, 0}}})},
      {"turned volume", orbit(circle), tall,
       centred_grid({13, 9, 11}, {4, 17, 6}, {{{0.6, 0, -0.8}, {0, -1, 0}, {0.8, 0, 0.6}}})},
      {"source in the volume", orbit([&](auto& view) { robot(view), view.sid = 20, view.sdd = 60; }), detector, volume},
      {"one row and one slice", orbit(circle), centred_grid({21, 1, views}, {6, 7, 1}), thin},
      {"one slice", orbit(tilt), detector, thin},
      {"dense upright rays", orbit(circle), centred_grid({11, 61, views}, {11, 1.4, 1}), volume},
      {"dense parallel rays", orbit([](auto& view) { view.sdd = 0; }), centred_grid({11, 62, views}, {7, 1, 1}),
       volume},
      {"rays that are dense enough for runs of five", orbit(circle), centred_grid({11, 56, views}, {11, 1.7, 1}),
       volume},
      {"dense rays upside down", orbit([](auto& view) { view.in_plane = view.gantry > 100 ? 180 : 0; }),
       centred_grid({11, 67, views}, {11, 1.4, 1}), volume},
      {"runs of five upside down", orbit([](auto& view) { view.in_plane = 180, view.sdd = 0; }),
       centred_grid({11, 37, views}, {7, 1.45, 1}), volume},
      {"dense rays from close by", orbit([](auto& view) { view.sid = 48; }),
       centred_grid({31, 45, views}, {16, 3.8, 1}), volume},
      {"diagonal rays", orbit([](auto& view) { view.sdd = 0; }), detector, centred_grid({23, 19, 21}, {3, 3, 3})},
      {"tight cylinder", orbit(circle, 90), detector, volume},
      {"one column", orbit(robot), centred_grid({1, 17, views}, {6, 7, 1}), volume},
  };
}

/// With vectors of any width, it makes the expected views of noise, and has its transpose.
template <typename Expected>
void check_on_host(const ct::Projector& projector, const Grid& detector, const std::vector<Expected>& expected) {
  const std::vector<float> voxels = noise(projector.volume().samples()), pixels = noise(detector.samples(), 2);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SSSE3) continue;
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<float> projected = projected_by(projector, detector, voxels);
    const std::vector<float> back = spread_by(projector, detector, pixels);
    hwy::SetSupportedTargetsForTest(0);
    RC_ASSERT(relative_l2(projected, expected) < 1e-5);
    RC_ASSERT(std::abs(dot_product(back, voxels) / dot_product(projected, pixels) - 1) < 1e-5);
  }
}

}  // namespace twinvox::test

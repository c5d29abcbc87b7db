#include "ct/phantom/phantom.h"

#include <numeric>

#include "tests/support/backends.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

class Phantom : public OnBackend {
 protected:
  static float density(const Vec3& point, const Vec3& scale, const Vec3& offset = {}) {
    float value = NAN;
    backend().ct().draw_ellipsoids(ct::shepp_logan(scale, offset), {.origin = point}, {0, 1}, {&value, 1});
    return value;
  }
};
TWINVOX_ON_BOTH_BACKENDS(Phantom);

TEST_P(Phantom, HasItsPublishedDensities) {
  const Vec3 scale{100, 100, 100};
  EXPECT_FLOAT_EQ(density({0, 0, 0}, scale), 1.02F);
  EXPECT_FLOAT_EQ(density({68, 0, 0}, scale), 2);
  EXPECT_FLOAT_EQ(density({70, 0, 0}, scale), 0);
  EXPECT_FLOAT_EQ(density({0, -25, 35}, scale), 1.04F);
  EXPECT_FLOAT_EQ(density({-33, -25, 34}, scale), 1);  // Only inside the ventricle if that is turned the right way.
  EXPECT_FLOAT_EQ(density({84, 0, 0}, {50, 100, 100}, {1, 0, 0}), 2);
}

TEST_P(Phantom, ProjectionsAreTheChordsOfABall) {
  const Vec3 centre{12, -7, 20};
  const Ellipsoid ball{centre, {{{0.02, 0, 0}, {0, 0.02, 0}, {0, 0, 0.02}}}, 3};
  const Grid detector = centred_grid({31, 17, 5}, {6, 9, 1});
  for (const auto& [sdd, radius] : {std::pair(700.0, 0.0), {700.0, 300.0}, {0.0, 0.0}}) {
    ct::Geometry geometry = ct::circular_geometry({.sid = 400, .sdd = sdd, .offset_x = 11}, 5, 360);
    geometry.cylinder_radius = radius;
    std::vector<float> pixels(detector.samples());
    ct::project(backend(), {&ball, 1}, geometry, detector, {0, 5}, pixels);
    std::vector<double> chords;
    for (int64_t at = 0; at < detector.samples(); ++at) {
      const double angle = radians(geometry.views[at / 31 / 17].rtk().gantry);
      const Vec3 across{std::cos(angle), 0, -std::sin(angle)}, towards_source{std::sin(angle), 0, std::cos(angle)};
      const Vec3 flat = detector.position(to_vector({at % 31, at / 31 % 17, 0})) + Vec3{11, 0, 0};
      const double x = radius == 0 ? flat.x : radius * std::sin(flat.x / radius),
                   z = radius == 0 ? 0 : radius * (1 - std::cos(flat.x / radius));
      const Vec3 pixel = x * across + Vec3{0, flat.y, 0} + (400 - sdd + z) * towards_source;
      const Vec3 ray = sdd == 0 ? towards_source : pixel - 400 * towards_source;
      const double miss = norm(cross(ray, centre - pixel)) / norm(ray);
      chords.push_back(miss < 50 ? 3 * 2 * std::sqrt(50 * 50 - miss * miss) : 0);
    }
    EXPECT_LT(relative_l2(pixels, chords), 1e-6) << sdd << " " << radius;
  }
}

TEST_P(Phantom, ColumnsGetTheirOwnViewsWeights) {
  const std::vector<float> weights = noise(int64_t{597} * 3, 2), original = noise(int64_t{597} * 43 * 3);
  std::vector<float> pixels = original;
  backend().ct().weight_columns({597, 43, 3}, weights, pixels);
  std::vector<double> expected(original.size());
  for (size_t at = 0; at < expected.size(); ++at)
    expected[at] = double{original[at]} * weights[at / 597 / 43 * 597 + at % 597];
  EXPECT_LT(relative_l2(pixels, expected), 1e-7);
}

double deviation_from(double mean, const std::vector<float>& samples) {
  const auto add_square = [&](double sum, double sample) { return sum + (sample - mean) * (sample - mean); };
  return std::sqrt(std::accumulate(samples.begin(), samples.end(), 0.0, add_square) /
                   static_cast<double>(samples.size()));
}

TEST(Noise, HasTheRightSpreadHoweverItIsSplit) {
  std::vector<float> whole(40000, 50), halves = whole, photons = whole;
  ct::add_noise({.deviation = 2}, 0, whole);
  ct::add_noise({.deviation = 2}, 0, std::span(halves).first(12345));
  ct::add_noise({.deviation = 2}, 12345, std::span(halves).subspan(12345));
  ct::add_noise({.photons = 1e4, .attenuation = 0.02}, 0, photons);
  EXPECT_EQ(halves, whole);
  EXPECT_NEAR(deviation_from(50, whole), 2, 0.04);
  EXPECT_NEAR(deviation_from(50, photons), 1 / (0.02 * std::sqrt(1e4 * std::exp(-1))), 0.02);
}

}  // namespace
}  // namespace twinvox::test

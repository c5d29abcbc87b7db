#include "ct/calibrate/calibrate.h"

#include <gmock/gmock.h>

#include "cpu/backend.h"
#include "ct/phantom/phantom.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

/// A noisy scan of a head that lies off the axis.
struct MisalignedScan {
  ct::RtkView pose{.in_plane = 1.2, .sid = 1000, .sdd = 1500};
  double arc = 360;
  Grid detector = centred_grid({128, 96, 120}, {2.5, 2.5, 1});
  Vec3 head{100, 70, 90};
  double shading = 0;  ///< Of the line integrals, from one side of the detector to the other.
  double photons = 40'000;
  double stripes = 0;  ///< The largest error of every fifth column. With any, one column is dead too.
  double guess_pixels = 10;
  std::function<double(int64_t view)> extra_angle = [](int64_t /*view*/) { return 0; };

  ct::Geometry orbit(const ct::RtkView& first) const {
    ct::Geometry geometry = ct::circular_geometry(first, detector.size[2], arc);
    int64_t index = 0;
    geometry.change_parameters([&](ct::RtkView& view) { view.gantry += extra_angle(index++); });
    return geometry;
  }

  /// The error of a fit from `guess_pixels` out, in pixels and degrees.
  ct::Misalignment error_of_fit() const {
    const int64_t views = detector.size[2];
    std::vector<float> pixels(detector.samples());
    ct::project(*cpu::make_backend(), ct::shepp_logan(head, {0.15, 0.05, -0.1}), orbit(pose), detector, {0, views},
                pixels);
    ct::add_noise({.photons = photons}, 0, pixels);
    for (int64_t at = 0; at < std::ssize(pixels); ++at)
      pixels[at] += static_cast<float>(shading * (at % detector.size[0]) / detector.size[0]);
    const std::vector<float> gains = noise(detector.size[0]);
    for (int64_t at = 0; stripes > 0 && at < std::ssize(pixels); ++at) {
      const int64_t column = at % detector.size[0];
      if (gains[(7 * column) % detector.size[0]] < 0.2)
        pixels[at] += static_cast<float>(stripes * (2 * gains[column] - 1));
      if (column == 50) pixels[at] = 1000;
    }
    ct::RtkView guess = pose;
    guess.in_plane = detector.size[1] > 1 ? 0 : pose.in_plane;
    guess.offset_x += guess_pixels * detector.spacing.x;
    const ct::Calibration found = ct::calibrate(orbit(guess), ArraySource(detector, pixels));
    EXPECT_FALSE(found.looks_reversed);
    return {guess_pixels + found.change.offset / detector.spacing.x,
            guess.in_plane + found.change.roll - pose.in_plane};
  }

  void expect_fit(double most_degrees = 0.03) const {
    const ct::Misalignment error = error_of_fit();
    EXPECT_NEAR(error.offset, 0, 0.02);
    EXPECT_NEAR(error.roll, 0, most_degrees);
  }
};

TEST(Calibration, FindsAnyOffsetAndRollWhicheverWayTheScanTurns) {
  check_property(4, [] {
    MisalignedScan scan{.arc = any_integer(0, 1) == 0 ? 360.0 : -360.0};
    scan.pose.offset_x = 320 * any_real(-0.4, 0.4);
    scan.pose.in_plane = any_real(-2, 2);
    const ct::Misalignment error = scan.error_of_fit();
    RC_ASSERT(std::abs(error.offset) < 0.02);
    RC_ASSERT(std::abs(error.roll) < 0.1);
  });
}

TEST(Calibration, NeedsNoEdgeInView) {
  MisalignedScan{.detector = centred_grid({128, 96, 120}, {1.2, 1.2, 1}), .head = {110, 160, 100}}.expect_fit();
}

TEST(Calibration, AllowsForTheConeInAShortScan) {
  MisalignedScan{.arc = 205, .detector = centred_grid({128, 96, 120}, {3.4, 3.4, 1})}.expect_fit(0.1);
}

TEST(Calibration, IsNotMisledByUnevenLighting) {
  MisalignedScan{.detector = centred_grid({128, 96, 120}, {1.2, 1.2, 1}), .head = {110, 160, 100}, .shading = 1}
      .expect_fit();
}

TEST(Calibration, TakesSeveralTurnsWhoseAnglesNearlyRepeat) {
  MisalignedScan{.arc = 4 * 360,
                 .detector = centred_grid({96, 64, 240}, {3.5, 3.5, 1}),
                 .extra_angle = [](int64_t view) { return 0.01 * std::sin(view); }}
      .expect_fit();
}

TEST(Calibration, ThinsALongScanByAngleNotByOrder) {
  MisalignedScan{.arc = 180,
                 .detector = centred_grid({64, 48, 420}, {5, 5, 1}),
                 .extra_angle = [](int64_t view) { return view % 2 * 180; }}
      .expect_fit();
}

TEST(Calibration, KeepsTheRollOfASingleRow) {
  MisalignedScan{.pose = {.sid = 1000, .sdd = 1500, .offset_x = 7},
                 .detector = centred_grid({128, 1, 120}, {2.5, 2.5, 1})}
      .expect_fit();
}

TEST(Calibration, FindsTheAxisOfANoisyStripedTruncatedHalfTurn) {
  // The brain is almost even, so the scan starts where the skull is in view. It leaves the view later.
  check_property(10, [] {
    const MisalignedScan scan{.pose = {.gantry = any_real(-30, 30), .sid = 1000, .offset_x = any_real(-10, 10)},
                              .arc = any_integer(0, 1) == 0 ? 180.0 : -180.0 * 240 / 239,
                              .detector = centred_grid({256, 1, 240}, {0.6, 0.6, 1}),
                              .photons = 10'000,
                              .stripes = 5,
                              .guess_pixels = any_real(-60, 60)};
    RC_ASSERT(std::abs(scan.error_of_fit().offset) < 0.5);
  });
}

/// A parallel half turn of a round sample with round grains, through a detector whose columns have errors.
struct GrainyHalfTurn {
  static constexpr int64_t width = 400, views = 180;
  static constexpr double axis = 215.3;
  double radius = 500;
  int64_t grains = 60;
  double density = 1e-4;
  std::function<double(int64_t column)> pattern = [](int64_t /*column*/) { return 0; };

  double error_of_fit() const {
    const std::vector<float> places = noise(3 * grains + 1);
    std::vector<float> pixels = noise(width * views);
    const auto chord = [](double half, double x) { return 2 * std::sqrt(std::max(half * half - x * x, 0.0)); };
    for (int64_t at = 0; at < std::ssize(pixels); ++at)
      pixels[at] =
          static_cast<float>(0.01 * pixels[at] + pattern(at % width) + density * chord(radius, at % width - axis));
    for (int64_t view = 0; view < views; ++view) {
      for (int64_t grain = 0; grain < grains; ++grain) {
        const float* place = &places[3 * grain];
        const double centre =
            axis + 0.8 * radius * std::sqrt(place[0]) * std::cos(pi * view / views + 2 * pi * place[1]);
        for (int64_t x = 0; x < width; ++x)
          pixels[view * width + x] +=
              static_cast<float>(2 * density * chord(radius * (0.04 + 0.1 * place[2]), x - centre));
      }
    }
    const ct::Calibration found = ct::calibrate(ct::circular_geometry({.sid = 1000}, views, 180),
                                                ArraySource(centred_grid({width, 1, views}, {1, 1, 1}), pixels));
    return 0.5 * (width - 1) - found.change.offset - axis;
  }
};

TEST(Calibration, FindsTheAxisOfAWeakSampleBehindWideStripes) {
  const std::vector<float> gains = noise(GrainyHalfTurn::width);
  for (const int64_t stripe : {6, 10, 25}) {
    const GrainyHalfTurn scan{.pattern = [&](int64_t column) { return 0.2 * gains[column / stripe]; }};
    EXPECT_NEAR(scan.error_of_fit(), 0, 1) << stripe;
  }
  const GrainyHalfTurn one{.pattern = [](int64_t column) { return column / 12 == 11 ? 0.2 : 0; }};
  EXPECT_NEAR(one.error_of_fit(), 0, 1);
}

TEST(Calibration, AHalfTurnInWhichNothingMovesNeedsAnOutline) {
  const auto lighting = [](int64_t column) { return 0.06 * column / GrainyHalfTurn::width; };
  GrainyHalfTurn scan{.radius = 140, .grains = 0, .density = 1e-3, .pattern = lighting};
  EXPECT_NEAR(scan.error_of_fit(), 0, 0.1);
  scan.radius = 500;
  EXPECT_THAT(input_error_of([&] { scan.error_of_fit(); }), testing::HasSubstr("does not show its axis"));
  const std::vector<float> gains = noise(GrainyHalfTurn::width);
  scan.density = 1e-4, scan.pattern = [&](int64_t column) { return 0.2 * gains[column / 10]; };
  EXPECT_THAT(input_error_of([&] { scan.error_of_fit(); }), testing::HasSubstr("axis"));
}

TEST(Calibration, FindsTheRollOfAHalfTurn) {
  const MisalignedScan scan{.pose = {.in_plane = 1.2, .sid = 1000, .offset_x = 13, .offset_y = 15},
                            .arc = 180,
                            .detector = centred_grid({128, 96, 120}, {1.8, 1.8, 1})};
  const ct::Misalignment error = scan.error_of_fit();
  EXPECT_NEAR(error.offset, 0, 0.05);
  EXPECT_NEAR(error.roll, 0, 0.1);
}

TEST(Calibration, FindsAnAxisNearTheEdgeOfAWholeTurnWithoutAGuess) {
  for (const double side : {-1, 1}) {
    const MisalignedScan scan{.pose = {.sid = 1000, .offset_x = side * 0.45 * 128},
                              .detector = centred_grid({256, 4, 120}, {0.5, 0.5, 1}),
                              .head = {40, 70, 120},
                              .photons = 1e6,
                              .stripes = 1,
                              .guess_pixels = -side * 0.45 * 256};
    EXPECT_NEAR(scan.error_of_fit().offset, 0, 0.1);
  }
}

TEST(Calibration, FindsAFarAxisInAShortScanThatBarelyOverlaps) {
  const MisalignedScan scan{.pose = {.sid = 1000, .sdd = 1500, .offset_x = 75},
                            .arc = 188,
                            .detector = centred_grid({400, 8, 300}, {1, 1, 1}),
                            .head = {70, 70, 60},
                            .stripes = 1,
                            .guess_pixels = -75};
  EXPECT_NEAR(scan.error_of_fit().offset, 0, 0.1);
}

TEST(Calibration, ANegligibleRollBecomesExactlyZero) {
  EXPECT_EQ((MisalignedScan{.pose = {.sid = 1000, .sdd = 1500}}.error_of_fit().roll), 0);
}

TEST(Calibration, FindsTheAxisOfAMeasuredHalfTurnHoweverItIsCropped) {
  TWINVOX_NEEDS_SHARED_DATA();
  const Image sinogram = read_image(shared_data() / "ct/dendrite/sinogram.tif");
  const int64_t width = sinogram.grid.size[0], views = sinogram.grid.size[1];
  for (const Range kept : {Range{0, width}, {150, width}, {0, width - 200}, {100, width - 150}}) {
    std::vector<float> pixels;
    for (int64_t view = 0; view < views; ++view)
      std::copy_n(&sinogram.samples[view * width + kept.begin], kept.size(), std::back_inserter(pixels));
    const ct::Calibration found = ct::calibrate(ct::circular_geometry({.sid = 1000}, views, 180),
                                                ArraySource(centred_grid({kept.size(), 1, views}, {1, 1, 1}), pixels));
    // Two other methods put it at 627.75 and 629.7.
    EXPECT_NEAR(0.5 * static_cast<double>(kept.begin + kept.end - 1) - found.change.offset, 628, 2);
  }
}

TEST(Calibration, RefusesNoise) {
  const Grid detector = centred_grid({64, 32, 60}, {1, 1, 1});
  const std::vector<float> pixels = noise(detector.samples());
  for (const ct::Geometry& geometry :
       {ct::circular_geometry({.sid = 1000, .sdd = 1500}, 60, 360), ct::circular_geometry({.sid = 1000}, 60, 180)}) {
    EXPECT_TRUE(input_error_of([&] {
                  ct::calibrate(geometry, ArraySource(detector, pixels));
                }).starts_with("opposite rays agree for no position"));
  }
}

}  // namespace
}  // namespace twinvox::test

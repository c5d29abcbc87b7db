// What the CT methods assume of a scan is met, made unnecessary, or named. Results are judged against the object.

#include <fmt/format.h>

#include "io/scanner/geometry_xml.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;

class CtAssumptions : public OnBackend, protected InFolder {
 protected:
  static constexpr ct::RtkView bench{.sid = 400, .sdd = 600};

  void simulate(const ct::Geometry& geometry, const Grid& detector = centred_grid({72, 56, 1}, {2.8, 2.8, 1})) {
    folder.write("g.xml", geometry_xml(geometry));
    write_image(folder / "p.mha", views = integrals_of(shapes, geometry, detector));
  }

  void simulate_changed(const std::function<void(ct::RtkView&, double rotated)>& change) {
    ct::Geometry geometry = ct::circular_geometry(bench, 60, 360);
    geometry.change_parameters([&](ct::RtkView& view) { change(view, radians(view.gantry)); });
    simulate(geometry);
  }

  Outcome attempt(const std::string& command) const {
    return run(
        fmt::format("twinvox {} -p . -r '^p.mha' -g g.xml -o v.mha --report r.json --backend {}", command, GetParam()));
  }

  /// Of a run that must end well, on this test's backend.
  std::string warnings_of(const std::string& command) const {
    const Outcome outcome = attempt(command);
    EXPECT_EQ(outcome.code, 0) << command << "\n" << outcome.err;
    EXPECT_EQ(json_in("r.json")["backend"], GetParam());
    return json_in("r.json")["warnings"].dump();
  }

  double error_of(const std::string& command, const Mat3& to_gantry = {}) const {
    EXPECT_EQ(warnings_of(command), "[]") << command;
    return density_error(read_image(folder / "v.mha"), shapes, to_gantry);
  }

  void expect_refusal(const std::string& command, const std::string& cause) const {
    const Outcome outcome = attempt(command);
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }

  std::vector<Ellipsoid> shapes{ellipsoid_of({2, 0, -1}, {50, 36, 46}, 0.02)};
  Image views;
  const std::string cube = " --size 28 --spacing 4";
};
TWINVOX_ON_BOTH_BACKENDS(CtAssumptions);

TEST_P(CtAssumptions, ARollCostsAHalfFanScanNothing) {
  for (const auto& [roll, offset] : {std::pair(0.0, 60), {0.4, -60}, {-3, 60}, {9, 55}, {184, 60}}) {
    simulate(ct::circular_geometry({.in_plane = roll, .sid = 400, .sdd = 600, .offset_x = 1.0 * offset}, 120, 360));
    for (const char* options : {"", " --displaced-weights basic --divisions 3"})
      EXPECT_LT(error_of("fdk" + cube + options), 0.015) << roll << options;
  }
  EXPECT_LT(error_of("sart -n 4" + cube), 0.05);
  simulate(ct::circular_geometry({.in_plane = 9, .sid = 400, .sdd = 600, .offset_x = 92}, 30, 360));
  expect_refusal("fdk" + cube, "roll (InPlaneAngle) takes the rotation axis off the detector");
  EXPECT_EQ(attempt("cg -n 1" + cube).code, 0);
}

TEST_P(CtAssumptions, FdkNamesTheOrbitsThatItCannotTake) {
  const auto expect = [&](const char* cause, const std::function<void(ct::RtkView&, double)>& change) {
    simulate_changed(change);
    expect_refusal("fdk" + cube, cause);
  };
  expect("helix of even pitch",
         [](ct::RtkView& view, double rotated) { view.source_y = view.offset_y = 1.6 * rotated * rotated - 30; });
  EXPECT_LT(error_of("fdk --size 12,2,12 --spacing 4"), 0.008);  // Every view sees these slices.
  expect("laminography", [](ct::RtkView& view, double) { view.out_of_plane = 25, view.gantry /= 2; });
  expect("turn about one axis",
         [](ct::RtkView& view, double rotated) { view.out_of_plane = 30 * std::sin(2 * rotated); });
  expect("source lies from", [](ct::RtkView& view, double rotated) { view.sid += 150 * std::cos(rotated); });
  expect("roll (InPlaneAngle)", [](ct::RtkView& view, double) { view.in_plane = 30; });
  EXPECT_LT(error_of("sart -n 4" + cube), 0.03);
}

TEST_P(CtAssumptions, FdksOptionsWorkOnEveryOrbitOrAreRefused) {
  shapes = {ellipsoid_of({2, 0, -1}, {40, 9000, 36}, 0.02)};
  ct::Geometry helix = ct::circular_geometry(bench, 180, 3 * 360), curved = ct::circular_geometry(bench, 60, 360);
  ct::make_helix(helix, 0.6);
  curved.cylinder_radius = 600;
  const ct::Geometry tilted = ct::circular_geometry({.out_of_plane = 20, .sid = 400, .sdd = 600}, 60, 360);
  for (const auto& [geometry, orbit] : {std::pair(helix, "helix"), {curved, "circle"}, {tilted, "laminography"}}) {
    SCOPED_TRACE(orbit);
    simulate(geometry, centred_grid({72, 24, 1}, {2.8, 2.8, 1}));
    const std::string command = "fdk --fit --spacing 4 --fov-mask --hounsfield 0.02 --hann 1 --pad 0.1";
    using Text = testing::Matcher<std::string>;
    EXPECT_THAT(warnings_of(command + " --html page.html"),
                orbit == std::string("laminography") ? Text(HasSubstr("misses the frequencies")) : Text("[]"));
    EXPECT_EQ(json_in("r.json")["details"]["orbit"], orbit);
    EXPECT_THAT(folder.read("page.html"), HasSubstr("Field of view"));
    const Image whole = read_image(folder / "v.mha");
    const Size3& size = whole.grid.size;
    EXPECT_NEAR(whole.samples[(size[2] / 2 * size[1] + size[1] / 2) * size[0] + size[0] / 2], 0, 10);
    EXPECT_EQ(whole.samples.front(), -1000);
    for (const char* part : {" --slab 1/2", " --slab 2/2", " --join 2"}) ASSERT_EQ(attempt(command + part).code, 0);
    EXPECT_LT(relative_l2(read_image(folder / "v.mha").samples, whole.samples), 1e-5);
    expect_refusal("fdk --calibrate" + cube, "calibration");
  }
}

TEST_P(CtAssumptions, FdkTakesASlightlyCrookedOrbit) {
  simulate_changed([](ct::RtkView& view, double rotated) {
    view.out_of_plane = 1 + 2 * std::sin(rotated), view.in_plane = 2 * std::cos(rotated) - 1;
    view.source_y = view.offset_y = 2 * std::sin(rotated);
  });
  EXPECT_LT(error_of("fdk" + cube), 0.03);
  simulate_changed([](ct::RtkView& view, double) { view.out_of_plane = view.in_plane = 8; });
  EXPECT_THAT(warnings_of("fdk" + cube), testing::AllOf(HasSubstr("tilted 8 degrees"), HasSubstr("rows 8 degrees")));
}

TEST_P(CtAssumptions, RaysRunThroughAVirtualDetector) {
  for (const ct::RtkView& view :
       {ct::RtkView{.sid = 400, .sdd = 400}, {.in_plane = 2, .sid = 400, .sdd = 410}, {.sid = 5}}) {
    simulate(ct::circular_geometry(view, 60, 360), centred_grid({72, 56, 1}, {1.9, 1.9, 1}));
    EXPECT_LT(error_of("sart -n 4" + cube), 0.03) << view.sdd;
    succeed("twinvox project -i v.mha -g g.xml --like p.mha -o q.mha --backend " + GetParam());
    EXPECT_LT(difference("q.mha", "p.mha"), 0.05) << view.sdd;
  }
  succeed("twinvox project -i v.mha -g g.xml --like p.mha -o q.mha --backend cpu --fp CudaRayCast");
  EXPECT_LT(difference("q.mha", "p.mha"), 0.05);
}

TEST_P(CtAssumptions, AnObjectMayOverhangTheVolume) {
  simulate(ct::circular_geometry(bench, 60, 360));
  for (const std::string size : {"12,28,12", "28,3,28", "28,15,28"}) {
    const std::string sart = "sart -n 4 --spacing 4 --size " + size;
    EXPECT_LT(error_of(sart), 0.05) << size;
    EXPECT_GT(json_in("r.json")["details"]["solved_voxels"], read_image(folder / "v.mha").samples.size()) << size;
  }
  const std::string narrow = " --spacing 4 --size 12,28,12";
  EXPECT_GT(error_of("sart -n 4 --overhang ignore" + narrow), 0.5);
  std::filesystem::rename(folder / "v.mha", folder / "mask.mha");
  write_image(folder / "mask.mha", {read_image(folder / "mask.mha").grid, std::vector(size_t{12} * 28 * 12, 1.0F)});
  EXPECT_THAT(warnings_of("cg -n 1 --mask mask.mha" + narrow), HasSubstr("reaches beyond the volume"));
  EXPECT_THAT(warnings_of("cg -n 1 --size 8 --spacing 0.02"), HasSubstr("reaches beyond the volume"));
  error_of("cg -n 1" + cube);
  EXPECT_EQ(json_in("r.json")["details"]["solved_voxels"], 28 * 28 * 28);
}

TEST_P(CtAssumptions, MarginsAreAddedOnlyWhereTheShadowsBoundTheObject) {
  const auto solved_voxels = [&] { return json_in("r.json")["details"]["solved_voxels"]; };
  simulate(ct::circular_geometry(bench, 20, 40));
  warnings_of("cg -n 1" + cube);
  EXPECT_EQ(solved_voxels(), 28 * 28 * 28);
  simulate(ct::circular_geometry(bench, 30, 360));
  for (float& integral : views.samples) integral += 0.18;
  write_image(folder / "p.mha", views);
  warnings_of("cg -n 1" + cube);
  EXPECT_EQ(solved_voxels(), 28 * 28 * 28);
  simulate(ct::circular_geometry(bench, 30, 360), centred_grid({30, 56, 1}, {2.8, 2.8, 1}));
  EXPECT_THAT(warnings_of("cg -n 1 --size 14 --spacing 4"), HasSubstr("wider than the detector"));
}

TEST_P(CtAssumptions, ALongObjectLeavesTheEndSlicesRight) {
  shapes = {ellipsoid_of({2, 0, -1}, {50, 900, 46}, 0.02)};
  simulate(ct::circular_geometry(bench, 60, 360), centred_grid({72, 24, 1}, {2.8, 2.8, 1}));
  EXPECT_LT(error_of("sart -n 4 --size 28,10,28 --spacing 4"), 0.05);
}

TEST_P(CtAssumptions, AVolumeThatNoViewSeesIsNamed) {
  simulate(ct::circular_geometry(bench, 20, 360));
  for (const std::string method : {"fdk", "sart", "cg"})
    for (const char* origin : {" --origin 0,900,0", " --origin 350,700,350", " --origin 2000,0,0"})
      expect_refusal((method + cube).append(origin), "no view sees");
  succeed("twinvox phantom volume --size 8 --origin 0,900,0 -o far.mha --backend cpu");
  EXPECT_THAT(succeed("twinvox project -i far.mha -g g.xml --like p.mha -o q.mha").err, HasSubstr("no view sees"));
}

TEST_P(CtAssumptions, AFitToANarrowArcStaysOnTheAxis) {
  simulate(ct::circular_geometry(bench, 20, 10));
  EXPECT_THAT(warnings_of("fdk --fit --size 16"), HasSubstr("span only"));
  const Grid grid = read_image(folder / "v.mha").grid;
  EXPECT_NEAR(norm(grid.position({7.5, 7.5, 7.5})), 0, 1e-6);
  EXPECT_NEAR(16 * grid.spacing.x, 2 * 400 * std::sin(std::atan(35.5 * 2.8 / 600)), 1e-6);
}

TEST_P(CtAssumptions, APatientPositionTurnsTheVolume) {
  shapes = beaded_body();
  simulate(ct::circular_geometry(bench, 90, 360));
  // The gantry's directions of left, posterior and superior.
  for (const auto& [position, axes] : {std::pair<std::string, Mat3>{"HFS", {{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}}},
                                       {"hfp", {{{-1, 0, 0}, {0, 0, 1}, {0, 1, 0}}}},
                                       {"FFS", {{{-1, 0, 0}, {0, 0, -1}, {0, -1, 0}}}},
                                       {"FFP", {{{1, 0, 0}, {0, 0, 1}, {0, -1, 0}}}}}) {
    const std::string option = " --patient-position " + position;
    EXPECT_LT(error_of("fdk --fit --fov-mask --spacing 4" + option, transposed(axes)), 0.2) << position;
    EXPECT_EQ(read_image(folder / "v.mha").grid.size, (Size3{33, 33, 27}));
    EXPECT_LT(error_of("sart -n 4 --size 28,28,22 --spacing 4" + option, transposed(axes)), 0.2) << position;
    succeed("twinvox project -i v.mha -g g.xml --like p.mha -o q.mha --backend " + GetParam() + option);
    EXPECT_LT(difference("q.mha", "p.mha"), 0.05) << position;
  }
  EXPECT_GT(density_error(read_image(folder / "v.mha"), shapes), 0.5);
  succeed("twinvox sart --pa . -r '^p.mha' -g g.xml -n 1 -o v.mha --backend cpu" + cube);
}

TEST_P(CtAssumptions, ValuesThatAreNotWhatTheySeemAreNamed) {
  simulate(ct::circular_geometry(bench, 30, 360));
  const auto store = [&](PixelType type, const std::function<double(double)>& of_integral) {
    Image image = views;
    std::ranges::transform(image.samples, image.samples.begin(), of_integral);
    write_image_as(folder / "p.mha", image, type);
  };
  const std::string command = "fdk" + cube;
  expect_refusal(command + " --i0 4000", "look like line integrals");
  store(PixelType::float32, [](double integral) { return std::exp(-integral); });
  EXPECT_THAT(warnings_of(command), HasSubstr("as counts are"));
  EXPECT_LT(error_of(command + " --i0 1"), 0.02);
  store(PixelType::uint16, [](double integral) { return 4000 * std::exp(-integral); });
  EXPECT_THAT(warnings_of(command), HasSubstr("reach only about 4000"));
  EXPECT_THAT(warnings_of(command + " --i0 400"), HasSubstr("times as bright as the open beam"));
  expect_refusal(command + " --idark 5000", "lower --idark");
  store(PixelType::uint16, [](double integral) { return 30000 * integral; });
  EXPECT_THAT(warnings_of(command), HasSubstr("--nolineint"));
  EXPECT_THAT(warnings_of(command + " --i0 60000"), HasSubstr("--nolineint"));
  store(PixelType::float32, [](double integral) { return -integral; });
  EXPECT_THAT(warnings_of(command), HasSubstr("are negative"));
  EXPECT_LT(error_of(command + " --wpc 0,-1"), 0.02);

  simulate(ct::circular_geometry(bench, 30, 360), centred_grid({40, 56, 1}, {2.8, 2.8, 1}));
  EXPECT_THAT(warnings_of(command), HasSubstr("wider than the detector"));
  EXPECT_EQ(warnings_of(command + " --pad 0.5"), "[]");
  simulate(ct::circular_geometry({.sid = 600, .sdd = 400}, 30, 360));
  EXPECT_THAT(warnings_of(command), HasSubstr("not swapped"));
  expect_refusal(command + " --newdirection 0.8,0,-0.6,0,1,0,0.6,0,0.8", "out of the detector's plane");
}

TEST_P(CtAssumptions, OnlyAWholeTurnMayCrossTheEdgeBesideTheAxis) {
  for (const double offset : {-30, 30}) {
    const ct::RtkView pose{.sid = 400, .offset_x = offset};
    const Grid detector = centred_grid({72, 4, 1}, {2.8, 2.8, 1});
    const std::string command = "fdk --size 16,1,16 --spacing 4";
    shapes = {ellipsoid_of({}, {90, 900, 90}, 0.02)};
    simulate(ct::circular_geometry(pose, 60, 360), detector);
    EXPECT_EQ(warnings_of(command), "[]");
    simulate(ct::circular_geometry(pose, 30, 180), detector);
    EXPECT_THAT(warnings_of(command), HasSubstr("wider than the detector"));
    shapes = {ellipsoid_of({}, {60, 900, 60}, 0.02)};
    simulate(ct::circular_geometry(pose, 30, 180), detector);
    EXPECT_EQ(warnings_of(command), "[]");
  }
}

TEST_P(CtAssumptions, RingRemovalKeepsCentredEdges) {
  shapes = {ellipsoid_of({}, {50.3, 900, 50.3}, 0.02), ellipsoid_of({}, {38, 900, 38}, -0.02),
            ellipsoid_of({}, {60, 900, 60}, 0.02), ellipsoid_of({}, {57.3, 900, 57.3}, -0.02)};
  simulate(ct::circular_geometry(bench, 90, 360), centred_grid({144, 4, 1}, {1.4, 1.4, 1}));
  const std::string command = "fdk --size 130,1,130 --spacing 1";
  warnings_of(command);
  std::filesystem::rename(folder / "v.mha", folder / "clean.mha");
  warnings_of(command + " --rings 2 --bad-pixels");
  EXPECT_LT(difference("v.mha", "clean.mha"), 1e-4);
  for (size_t at = 0; at < views.samples.size(); at += 144)
    views.samples[at + 60] += 0.05, views.samples[at + 90] -= 0.04;
  write_image(folder / "p.mha", views);
  warnings_of(command);
  const double with_rings = difference("v.mha", "clean.mha");
  warnings_of(command + " --rings 2");
  EXPECT_LT(difference("v.mha", "clean.mha"), 0.08 * with_rings);
}

TEST_P(CtAssumptions, APenaltyThatWouldWipeOutTheScanIsNamedWithOneThatDoesNot) {
  shapes = beaded_body();
  simulate(ct::circular_geometry(bench, 60, 360));
  for (const auto& [method, weight] :
       {std::pair<std::string, std::string>{"cg -n 20 --tv ", "300"}, {"sart -n 4 --tv ", "0.03"}}) {
    const std::string warning = warnings_of(method + weight + cube);
    ASSERT_THAT(warning, HasSubstr("outweighs the data"));
    EXPECT_GT(density_error(read_image(folder / "v.mha"), shapes), 0.3) << method;
    const double advised = std::stod(warning.substr(warning.rfind("--tv ") + 5));
    EXPECT_LT(error_of(method + std::to_string(advised) + cube), 0.2) << method;
  }
}

TEST_P(CtAssumptions, FdkRefusesACalibrationThatItDistrusts) {
  simulate(ct::circular_geometry(bench, 60, 360));
  const std::vector<float> speckle = noise(views.grid.samples());
  for (size_t at = 0; at < speckle.size(); ++at) views.samples[at] += 6 * speckle[at];
  write_image(folder / "p.mha", views);
  expect_refusal("fdk --calibrate" + cube, "calibration cannot be trusted");
}

}  // namespace
}  // namespace twinvox::test

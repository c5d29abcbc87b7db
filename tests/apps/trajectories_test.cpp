// Tables of vectors in every CT command, and the solvers on what they describe. Results are judged against the object.

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "ct/geometry/gantry_frame.h"
#include "io/scanner/geometry_vectors.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;

class Trajectories : public OnBackend, protected InFolder {
 protected:
  static constexpr ct::RtkView bench{.sid = 400, .sdd = 600};

  /// The object stays with the geometry, and `frame` takes both to the frame of the vectors.
  void simulate(const ct::Geometry& geometry, const Affine& frame = {}, const Mat3& pixel_axes = {}) {
    detector = centred_grid({64, 56, 1}, {3, 3, 1}, pixel_axes);
    to_shapes = rigid_inverse(frame);
    folder.write("g.txt", geometry_vectors(ct::moved(geometry, frame), detector));
    views = integrals_of(beaded_body(), geometry, detector);
    views.grid = {views.grid.size};  // The header says nothing of use.
    write_image(folder / "p.mha", views);
    const Vec3 origin = frame.offset - 13.5 * Vec3{4, 4, 4};
    cube = fmt::format(" --size 28 --spacing 4 --origin={},{},{}", origin.x, origin.y, origin.z);
  }

  Outcome attempt(const std::string& command, const std::string& geometry = "g.txt") const {
    return run(fmt::format("twinvox {} -p . -r '^p.mha' -g {} -o v.mha --report r.json --backend {}", command, geometry,
                           GetParam()));
  }

  /// Of a run that must end without a warning, on this test's backend.
  double error_of(const std::string& command, const std::string& geometry = "g.txt") const {
    const Outcome outcome = attempt(command, geometry);
    EXPECT_EQ(outcome.code, 0) << command << "\n" << outcome.err;
    EXPECT_EQ(json_in("r.json")["backend"], GetParam());
    EXPECT_EQ(json_in("r.json")["warnings"].dump(), "[]") << command;
    Image volume = read_image(folder / "v.mha");
    volume.grid = ct::moved(volume.grid, to_shapes);
    return density_error(volume, beaded_body());
  }

  void expect_refusal(const std::string& command, const std::string& cause) const {
    const Outcome outcome = attempt(command);
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }

  const Affine oblique{rotation_from_vector({0.9, 0.3, -0.5}), {300, -700, 450}};
  const Mat3 mirrored{{{1, 0, 0}, {0, -1, 0}, {0, 0, 1}}}, transposing{{{0, 1, 0}, {1, 0, 0}, {0, 0, 1}}};
  Grid detector;
  Affine to_shapes;
  Image views;
  std::string cube;
};
TWINVOX_ON_BOTH_BACKENDS(Trajectories);

TEST_P(Trajectories, FdkTakesACircleAboutAnyAxisWithPixelsInAnyOrder) {
  const Affine about_z{ct::axis_rotation(0, 90)}, about_x{ct::axis_rotation(2, 90), {0, 0, 400}};
  for (const double sdd : {600.0, 0.0}) {
    for (const auto& [frame, axes] : {std::pair(about_z, Mat3()), {about_x, mirrored}, {oblique, transposing}}) {
      simulate(ct::circular_geometry({.sid = 400, .sdd = sdd, .offset_x = 55}, 90, 360), frame, axes);
      EXPECT_LT(error_of("fdk" + cube), 0.2) << sdd;
      EXPECT_EQ(json_in("r.json")["details"]["displaced_weighting"], "fov");
      EXPECT_LT(error_of("fdk --fit --fov-mask --spacing 4"), 0.2) << sdd;
    }
  }
}

TEST_P(Trajectories, OnlyTheSolversTakeARobotsPosesAndChangingPixels) {
  ct::Geometry geometry = ct::circular_geometry(bench, 60, 360);
  std::mt19937 random(1);
  std::normal_distribution normal;
  for (ct::View& view : geometry.views)
    view = view.moved({rotation_from_vector({normal(random), normal(random), normal(random)})});
  simulate(geometry, oblique);
  expect_refusal("fdk" + cube, "'twinvox cg'");
  expect_refusal("cg --fit", "--fit needs views that turn about one axis");
  EXPECT_LT(error_of("sart -n 3" + cube), 0.2);
  EXPECT_LT(error_of("mbir" + cube), 0.1);
  const std::string region = "sart -n 3 --size 12 --spacing 4 --origin=278,-722,428";
  EXPECT_LT(error_of(region), 0.2);
  EXPECT_GT(error_of(region + " --overhang ignore"), 0.5);

  geometry = ct::circular_geometry(bench, 60, 360);
  for (ct::View& view : geometry.views) {
    ct::ViewVectors vectors = view.vectors();
    vectors.v = (1 + vectors.source.x / 4000) * vectors.v + 0.2 * vectors.u;
    view = ct::View(vectors);
  }
  simulate(geometry, oblique);
  expect_refusal("fdk" + cube, "at right angles");
  EXPECT_LT(error_of("sart -n 3" + cube), 0.2);
  succeed("twinvox project -i v.mha -g g.txt --size 64,56 -o q.mha --backend " + GetParam());
  EXPECT_LT(difference("q.mha", "p.mha"), 0.05);
  EXPECT_THAT(run("twinvox geometry -i g.txt -o g.xml").err, HasSubstr("use the vectors themselves"));
}

TEST_P(Trajectories, APlateMayOverhangTheVolumeInLaminography) {
  const ct::Geometry geometry = ct::circular_geometry({.out_of_plane = 30, .sid = 400, .sdd = 600}, 40, 360);
  simulate(geometry);
  const auto densities_with = [&](const std::string& options) {
    const Outcome outcome = attempt("cg -n 10 --size 16,5,16 --spacing 4" + options);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    // The missing cone leaves open how an even plate's density is spread over its thickness.
    const std::vector<float> found = read_image(folder / "v.mha").samples;
    std::vector<float> means(size_t{16} * 16);
    for (size_t at = 0; at < found.size(); ++at) means[at / 80 * 16 + at % 16] += found[at] / 5;
    return std::pair(std::ranges::minmax(means), outcome.err);
  };
  Image plate = views;
  for (size_t at = 0; at < plate.samples.size(); ++at) {
    const Ray ray = ct::rays_of(geometry, at / 64 / 56, detector).through(at % 64, at / 64 % 56);
    plate.samples[at] = 0.02 * 20 / std::abs(ray.direction.y);
  }
  write_image(folder / "p.mha", plate);
  const auto [densities, said] = densities_with(" --nolineint");
  EXPECT_NEAR(densities.min, 0.02, 0.002);
  EXPECT_NEAR(densities.max, 0.02, 0.002);
  EXPECT_THAT(said, HasSubstr("a plate no thicker than the volume"));
  EXPECT_GT(densities_with(" --overhang ignore").first.max, 0.04);
}

TEST_P(Trajectories, AFewSlicesBetweenTheRowsOfATallerObjectAreRight) {
  for (const double sdd : {600.0, 0.0}) {
    simulate(ct::circular_geometry({.sid = 400, .sdd = sdd}, 60, 360));
    // The slices are as thick as the rows, and an odd number of them lies between an even number of those.
    const std::string slices = sdd == 0 ? " --spacing 3 --size 36,1,36" : " --spacing 3,2,3 --size 36,3,36";
    const auto mass = [&] {
      const std::vector<float> found = read_image(folder / "v.mha").samples;
      return std::accumulate(found.begin(), found.end(), 0.0);
    };
    error_of("fdk" + slices);
    const double expected = mass();
    // Without a penalty single voxels ripple, however many slices there are.
    error_of("cg -n 15" + slices);
    EXPECT_NEAR(mass() / expected, 1, 0.05) << sdd;
    for (const std::string method : {"sart -n 4", "mbir"}) EXPECT_LT(error_of(method + slices), 0.2) << method << sdd;
    EXPECT_LT(json_in("r.json")["details"]["residuals"].back(), 0.02);
  }
}

TEST_P(Trajectories, MbirSaysWhenItCannotExplainTheViews) {
  simulate(ct::circular_geometry({.sid = 400, .sdd = 600, .offset_x = 24}, 30, 360));
  folder.write("g.txt", geometry_vectors(ct::circular_geometry(bench, 30, 360), detector));
  EXPECT_THAT(attempt("mbir" + cube).err, HasSubstr("unexplained, far more than their noise"));
}

TEST_P(Trajectories, CalibrationMendsVectorsInTheirOwnFrame) {
  simulate(ct::circular_geometry({.in_plane = 1, .sid = 400, .sdd = 600, .offset_x = 9}, 90, 360), oblique, mirrored);
  folder.write("g.txt", geometry_vectors(ct::moved(ct::circular_geometry(bench, 90, 360), oblique), detector));
  EXPECT_GT(error_of("fdk" + cube), 0.3);
  for (const std::string method : {"fdk", "sart -n 3", "mbir"})
    EXPECT_LT(error_of(method + " --calibrate --fit --spacing 4"), 0.2) << method;
  succeed("twinvox calibrate -p . -r '^p.mha' -g g.txt -o found.txt --backend " + GetParam());
  EXPECT_LT(error_of("fdk" + cube, "found.txt"), 0.2);
}

TEST_P(Trajectories, TheGeometryCommandWritesAndConvertsTheSameRays) {
  const std::string on = " --backend " + GetParam(), phantom = "twinvox phantom projections --size 20,12" + on;
  for (const std::string beam : {"--sid 500 --sdd 800", "--parallel"}) {
    const std::string orbit = "twinvox geometry -n 9 --arc=-720 --feed 50 --out_angle 20 --proj_iso_x 7 " + beam;
    succeed(orbit + " -o g.xml");
    succeed(orbit + " --pixel 16,20 -o g.txt");
    succeed(phantom + " -g g.xml --spacing 16,20 -o e.mha");
    succeed(phantom + " -g g.txt -o v.mha");
    EXPECT_LT(difference("v.mha", "e.mha"), 1e-6);
    EXPECT_THAT(succeed("twinvox geometry -i g.txt -o back.xml").out, HasSubstr("spacing is 16,20"));
    succeed(phantom + " -g back.xml --like v.mha -o q.mha");
    EXPECT_LT(difference("q.mha", "e.mha"), 1e-6);
    succeed(phantom + " -g g.xml --spacing 16,20 --origin=-99,-70 -o e.mha");
    succeed("twinvox geometry -i g.xml --like e.mha -o shifted.txt");
    succeed(phantom + " -g shifted.txt -o v.mha");
    EXPECT_LT(difference("v.mha", "e.mha"), 1e-6);
  }
  succeed("twinvox geometry -n 4 --sid 500 --sdd 800 --feed 40 --axis z --pixel 2,3 -o z.txt");
  EXPECT_THAT(folder.read("z.txt"),
              testing::AllOf(testing::StartsWith("# cone_vec"), HasSubstr("\n500 0 -15 -300 0 -15 0 2 0 0 0 3\n"),
                             HasSubstr("\n0 500 -5 0 -300 -5 -2 0 0 0 0 3\n")));
  EXPECT_THAT(run(phantom + " -g z.txt --spacing 2 -o v.mha").err, HasSubstr("leave out --spacing"));
  EXPECT_THAT(run("twinvox geometry -i z.txt --sid 9 -o x.xml").err, HasSubstr("--sid describes a new geometry"));
  EXPECT_THAT(run("twinvox geometry -n 4 --pixel 1 -o x.xml").err, HasSubstr("no XML"));
  EXPECT_THAT(run("twinvox geometry -o x.xml").err, HasSubstr("--nproj N is required"));
  succeed("twinvox geometry -n 4 --a 90 --f 5 --i 2 -o short.xml");
  succeed("twinvox geometry -n 4 --arc 90 --first_angle 5 --in_angle 2 -o long.xml");
  EXPECT_EQ(folder.read("short.xml"), folder.read("long.xml"));
}

TEST_P(Trajectories, MbirNeedsNoTuningAtAnyScaleAndForAnOverhangingObject) {
  simulate(ct::circular_geometry(bench, 30, 360));
  std::mt19937 random(1);
  for (float& integral : views.samples)
    integral += std::normal_distribution<double>(0, std::sqrt(std::exp(integral) / 2000))(random);
  write_image(folder / "p.mha", views);
  const double filtered = error_of("fdk" + cube);
  EXPECT_LT(error_of("mbir --size 16,10,16 --spacing 4"), 0.5 * filtered);
  EXPECT_LT(error_of("mbir" + cube), 0.5 * filtered);
  const nlohmann::json details = json_in("r.json")["details"];
  EXPECT_EQ(details["converged"], true);
  EXPECT_EQ(details["residuals"].size(), details["iterations"]);
  EXPECT_LT(details["residuals"].back(), details["residuals"].front());
  const Image expected = read_image(folder / "v.mha");
  EXPECT_EQ(std::ranges::min(expected.samples), 0);
  EXPECT_THAT(attempt("mbir -n 2" + cube).err, HasSubstr("had not converged after 2 iterations"));

  for (const auto& [length, value] : {std::pair(1000.0, 1.0), {1, 1000}, {1e-3, 1e-3}}) {
    folder.write("g.txt", geometry_vectors(ct::circular_geometry({.sid = 400 * length, .sdd = 600 * length}, 30, 360),
                                           centred_grid({64, 56, 1}, {3 * length, 3 * length, 1})));
    Image scaled = views;
    for (float& integral : scaled.samples) integral *= value;
    write_image(folder / "p.mha", scaled);
    ASSERT_EQ(attempt(fmt::format("mbir --size 28 --spacing {}", 4 * length)).code, 0);
    std::vector<float> found = read_image(folder / "v.mha").samples;
    for (float& density : found) density *= length / value;
    EXPECT_LT(relative_l2(found, expected.samples), 1e-4) << length << " " << value;
  }
}

TEST_P(Trajectories, TheSolversMaskAndScaleAsFdkDoes) {
  simulate(ct::circular_geometry(bench, 30, 360));
  ASSERT_EQ(attempt("cg -n 8 --size 36,20,36 --spacing 4 --fov-mask --hounsfield 0.02").code, 0);
  const std::vector<float> found = read_image(folder / "v.mha").samples;
  EXPECT_EQ(found[size_t{10} * 36], -1000);
  EXPECT_NEAR(found[(size_t{18} * 20 + 10) * 36 + 18], 0, 100);
  expect_refusal("cg --fit -i v.mha", "--input sets the volume's grid");
  expect_refusal("cg --newspacing 3", "place the pixels");
}

}  // namespace
}  // namespace twinvox::test

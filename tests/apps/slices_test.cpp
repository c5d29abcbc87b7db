#include "tests/support/program.h"

namespace twinvox::test {
namespace {

class Slices : public testing::Test, protected InFolder {
 protected:
  Slices() { make_scan(); }

  /// Checks that each voxel of a result lies on one of another, with its value, and returns the result's grid.
  Grid expect_within(const std::string& command, const std::string& whole_name, double tolerance) const {
    succeed(command + " --backend cpu -o part.mha");
    const Image part = read_image(folder / "part.mha"), whole = read_image(folder / whole_name);
    const Size3 &size = part.grid.size, &all = whole.grid.size;
    std::vector<float> expected;
    double misplaced = 0;
    for (int64_t at = 0; at < part.grid.samples(); ++at) {
      const Vec3 place = part.grid.position(to_vector({at % size[0], at / size[0] % size[1], at / size[0] / size[1]}));
      const Vec3 index = whole.grid.to_index() * (place - whole.grid.origin);
      const Size3 nearest{std::llround(index.x), std::llround(index.y), std::llround(index.z)};
      misplaced = std::max(misplaced, norm(index - to_vector(nearest)));
      expected.push_back(whole.samples.at((nearest[2] * all[1] + nearest[1]) * all[0] + nearest[0]));
    }
    EXPECT_LT(misplaced, 1e-4) << command;
    EXPECT_LE(relative_l2(part.samples, expected), tolerance) << command;
    EXPECT_GT(determinant(part.grid.direction), 0) << command;
    return part.grid;
  }
};

TEST_F(Slices, AxialStoresTheSameVoxelsAcrossTheAxis) {
  const std::string cg = "twinvox cg -n 2 -p . -r '^p.mha$' -g g.xml --size 15,16,14 --spacing 14 ";
  const std::vector<std::pair<std::string, Size3>> commands{
      {fdk + " --fov-mask", {30, 28, 32}},
      {fdk + " --direction 0,-1,0,1,0,0,0,0,1 --origin 100,-100,-90", {32, 28, 30}},
      {fdk + " --patient-position FFP", {30, 32, 28}},
      {cg + "--fov-mask", {15, 14, 16}}};
  for (const auto& [command, size] : commands) {
    succeed(command + " --backend cpu -o whole.mha");
    EXPECT_EQ(expect_within(command + " --axial", "whole.mha", 1e-5).size, size) << command;
  }
  EXPECT_THAT(run(cg + "-i whole.mha --axial -o v.mha").err, testing::HasSubstr("whole.mha is not; give --no-axial"));
}

TEST_F(Slices, AreThoseOfTheWholeVolume) {
  const Grid whole = read_image(folder / "expected.mha").grid,
             one = expect_within(fdk + " --slices 20:21", "expected.mha", 1e-5);
  EXPECT_EQ(one.size, (Size3{30, 28, 1}));
  EXPECT_NEAR(one.origin.y, whole.position({0, 20, 0}).y, 1e-9);
  EXPECT_EQ(expect_within(fdk + " --slices 3:32 --no-axial", "expected.mha", 1e-5).size, (Size3{30, 29, 28}));
  const std::string fitted =
      "twinvox fdk -p . -r '^p.mha$' -g g.xml --calibrate --fit --spacing 9 --fov-mask --hannY 1";
  succeed(fitted + " --backend cpu -o whole.mha");
  EXPECT_EQ(expect_within(fitted + " --slices 5:8", "whole.mha", 1e-5).size[2], 3);
}

TEST_F(Slices, NeedOnlyTheirRows) {
  std::string views = folder.read("p.mha");
  folder.write("p.mha", views.replace(views.size() - 8, 4, 4, '\xff'));  // A NaN in the last row.
  EXPECT_THAT(run(fdk + " --slices 31:32 --calibrate -o v.mha").err, testing::HasSubstr("NaN"));
  succeed(fdk + " --slices 16:17 --calibrate -o v.mha");
}

TEST_F(Slices, OfAHalfAcquisitionNeedNoGuessAndGetNoWarning) {
  const auto simulate = [&](const std::string& offset, const std::string& columns) {
    succeed("twinvox geometry -n 90 --sid 1000 --sdd 0 -o g.xml --proj_iso_x=" + offset);
    succeed(
        "twinvox phantom projections --backend cpu -g g.xml --spacing 2 --phantomscale 190,100,170 -o p.mha --size " +
        columns + ",2");
  };
  const std::string command = "twinvox fdk --backend cpu -p . -r '^p.mha$' --sid 1000 --sdd 0 --fov-mask ";
  simulate("-84", "100");
  EXPECT_THAT(succeed(command + "--calibrate --fit -o half.mha").err, testing::Not(testing::HasSubstr("warning")));
  EXPECT_NEAR(read_image(folder / "half.mha").grid.size[0], 184, 1);
  simulate("0", "184");
  succeed(command + "--like half.mha -o whole.mha");
  EXPECT_LT(difference("half.mha", "whole.mha"), 0.01);
}

TEST_F(Slices, WrongRequestsAreRefusedByName) {
  for (const auto& [options, cause] : {std::pair{"--slices 4:4", "such as 100:101"},
                                       {"--slices 1.5:4", "such as 100:101"},
                                       {"--slices 30:33", "whose slices are 0:32"},
                                       {"--slices 1:4 --slab 1/2", "--slab"},
                                       {"--axial --no-axial", "not both"},
                                       {"--filter gauss", "parzen"},
                                       {"--filter cosine,2", "--filter"},
                                       {"--filter cosine --hann 1", "--hann"}}) {
    const Outcome outcome = run(fdk + " -o v.mha " + options);
    EXPECT_EQ(outcome.code, 2) << options;
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  }
  succeed(fdk + " --hann 0.7 -o one.mha --backend cpu");
  succeed(fdk + " --filter Hann,0.7 -o other.mha --backend cpu");
  EXPECT_EQ(difference("one.mha", "other.mha"), 0);
}

}  // namespace
}  // namespace twinvox::test

#include "tests/support/backends.h"
#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

class IterativeCommands : public Supervised {
 protected:
  const std::string scan = " -p . -r '^p.mha$' -g g.xml --size 12 --spacing 18 ";
  const std::vector<std::string> solvers{"twinvox sart -n 3 --nprojpersubset 99" + scan,
                                         "twinvox cg -n 4 --tv 10" + scan};
};

TEST_F(IterativeCommands, SurviveTheGpuAndResumeToTheSameBits) {
  for (const std::string& solver : solvers) {
    succeed(solver + "-o e.mha --backend cpu");
    succeed(with("kill@0:5") + solver + "-o v.mha --report r.json");
    EXPECT_EQ(fallbacks_of(json_in("r.json")).back(), "crash>cpu");
    EXPECT_TRUE(folder.read("v.mha") == folder.read("e.mha")) << solver;

    EXPECT_EQ(run(with("kernel_fault@0:5") + solver + "-o w.mha --resume --backend cuda").code, 3);
    succeed(solver + "-o w.mha --resume --backend cpu --report r.json");
    EXPECT_EQ(json_in("r.json")["pieces"][0]["backend"], "checkpoint");
    EXPECT_TRUE(folder.read("w.mha") == folder.read("e.mha")) << solver;
  }
}

TEST_F(IterativeCommands, ApplyTheInputsCorrectionsAndRefuseByName) {
  succeed(solvers.back() + "-o e.mha --backend cpu");
  succeed(solvers.back() + "-o v.mha --backend cpu --rings 2");
  EXPECT_GT(difference("v.mha", "e.mha"), 1e-6);
  const Outcome refused = run(solvers.front() + "-o x.mha --signal phase.txt");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, testing::HasSubstr("--signal is not supported"));
}

TEST_F(IterativeCommands, CgTakesWeightsAndAMask) {
  const std::string cg = "twinvox cg -n 3 --backend cpu" + scan;
  succeed(cg + "--gamma 5000 --tikhonov 400 -o e.mha");
  Image pixels = read_image(folder / "p.mha"), voxels = read_image(folder / "e.mha");
  std::ranges::fill(pixels.samples, 2.0F);
  std::ranges::fill(voxels.samples, 8.0F);
  write_image(folder / "twos.mha", pixels);
  write_image(folder / "eights.mha", voxels);
  succeed(cg + "--gamma 1250 --tikhonov 100 --weights twos.mha --regweights eights.mha -o v.mha");
  EXPECT_LT(difference("v.mha", "e.mha"), 1e-5);

  const int64_t middle = (6 * 12 + 6) * 12 + 6;
  voxels.samples[middle] = 0;
  write_image(folder / "mask.mha", voxels);
  succeed(cg + "-m mask.mha -o v.mha");
  EXPECT_EQ(read_image(folder / "v.mha").samples[middle], 0);
  EXPECT_GT(read_image(folder / "v.mha").samples[middle + 1], 0.5);
  EXPECT_THAT(run(cg + "-m twos.mha -o v.mha").err, testing::HasSubstr("and the volume has 12 x 12 x 12"));
}

TEST_F(IterativeCommands, NewOptionsLeaveOlderAbbreviationsAlone) {
  succeed(fdk + " -o v.mha --ba cpu --report r.json");
  EXPECT_EQ(json_in("r.json")["backend"], "cpu");
  succeed("twinvox phantom dwi --o head --fi=5 --size 8,8,8 --voxel 20 --directions 1");
  EXPECT_TRUE(std::filesystem::exists(folder / "head/dwi.bval"));
}

TEST_F(IterativeCommands, VerifyOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  for (const std::string& command : {solvers.front(), solvers.back(), fdk + " --calibrate --rings 2 ",
                                     std::string("twinvox project -i expected.mha -g g.xml --size 30 --spacing 12 ")}) {
    succeed("twinvox verify -- " + command + "-o v.mha --report r.json");
    EXPECT_EQ(json_in("r.json")["backend"], "cuda") << command;
    EXPECT_TRUE(json_in("r.json")["fallbacks"].empty()) << command;
  }
}

}  // namespace
}  // namespace twinvox::test

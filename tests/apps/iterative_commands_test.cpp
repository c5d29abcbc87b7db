#include <fmt/format.h>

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

TEST_F(IterativeCommands, MbirAndMomentumSurviveTheGpuAndResumeToTheSameBits) {
  // The rotation axis is the volume's third, and the solvers hold it second.
  for (const std::string method : {"mbir", "sart -n 6 --nprojpersubset 9 --reset_nesterov 5 --tv 0.02"}) {
    const std::string solver = "twinvox " + method + scan + "--direction 1,0,0,0,0,1,0,1,0 --report r.json ";
    succeed(solver + "-o e.mha --backend cpu");
    const nlohmann::json details = json_in("r.json")["details"];
    EXPECT_EQ(run(with("kernel_fault@0:70") + solver + "-o w.mha --resume --backend cuda").code, 3);
    succeed(solver + "-o w.mha --resume --backend cpu");
    EXPECT_EQ(json_in("r.json")["pieces"][0]["backend"], "checkpoint");
    EXPECT_EQ(json_in("r.json")["details"], details);
    EXPECT_TRUE(folder.read("w.mha") == folder.read("e.mha")) << solver;
  }
}

TEST_F(IterativeCommands, KeepTheirVectorsOnTheDiskWhenMemoryIsShort) {
  const Folder disk(test_module("").parent_path()), memory("/dev/shm");
  if (File::open_to_write(disk / "probe").is_in_memory()) GTEST_SKIP() << "the build lies in memory";
  for (const std::string method : {"cg -n 2", "sart -n 1 --nprojpersubset 18", "mbir -n 2"}) {
    const std::string solver =
        "twinvox " + method + " -p . -r '^p.mha$' -g g.xml --size 64,96,64 --spacing 5 --backend cpu -o ";
    succeed(solver + "e.mha");
    EXPECT_THAT(succeed(solver + (disk / "v.mha").string() + " --memory 16M").err,
                testing::HasSubstr("lie on the disk"));
    EXPECT_LT(difference(disk / "v.mha", "e.mha"), 1e-5) << method;
    EXPECT_EQ(disk.names(), (std::vector<std::string>{"probe", "v.mha"}));
    const Outcome refused = run(solver + (memory / "v.mha").string() + " --memory 16M");
    EXPECT_EQ(refused.code, 2);
    EXPECT_THAT(refused.err, testing::HasSubstr("put the output on a disk"));
  }
}

TEST_F(IterativeCommands, ApplyTheInputsCorrectionsAndRefuseByName) {
  succeed(solvers.back() + "-o clean.mha --backend cpu");
  Image striped = read_image(folder / "p.mha");
  for (size_t at = 14; at < striped.samples.size(); at += 40) striped.samples[at] += 60;
  write_image(folder / "p.mha", striped);
  succeed(solvers.back() + "-o e.mha --backend cpu");
  succeed(solvers.back() + "-o v.mha --backend cpu --rings 2");
  EXPECT_LT(difference("v.mha", "clean.mha"), 0.4 * difference("e.mha", "clean.mha"));
  const Outcome refused = run(solvers.front() + "-o x.mha --signal phase.txt");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, testing::HasSubstr("--signal is not supported"));
}

TEST_F(IterativeCommands, CgTakesWeightsAndAMask) {
  const std::string cg = "twinvox cg -n 3 --backend cpu" + scan;
  succeed(cg + "--gamma 2e6 --tikhonov 400 -o e.mha");
  Image pixels = read_image(folder / "p.mha"), voxels = read_image(folder / "e.mha");
  std::ranges::fill(pixels.samples, 2.0F);
  std::ranges::fill(voxels.samples, 8.0F);
  write_image(folder / "twos.mha", pixels);
  write_image(folder / "eights.mha", voxels);
  succeed(cg + "--gamma 5e5 --tikhonov 100 --weights twos.mha --regweights eights.mha -o v.mha");
  EXPECT_LT(difference("v.mha", "e.mha"), 1e-5);

  const int64_t middle = (6 * 12 + 6) * 12 + 6;
  voxels.samples[middle] = 0;
  write_image(folder / "mask.mha", voxels);
  succeed(cg + "-m mask.mha -o v.mha");
  EXPECT_EQ(read_image(folder / "v.mha").samples[middle], 0);
  EXPECT_GT(read_image(folder / "v.mha").samples[middle + 1], 0.5);
  voxels.grid.origin = {};
  write_image(folder / "mask.mha", voxels);
  EXPECT_THAT(succeed(cg + "-m mask.mha -o v.mha").err, testing::HasSubstr("applied voxel by voxel"));
  EXPECT_THAT(run(cg + "-m twos.mha -o v.mha").err, testing::HasSubstr("and the volume has 12 x 12 x 12"));
}

TEST_F(IterativeCommands, WriteEveryNthIterationThroughAFailingGpu) {
  for (const std::string method : {"sart --nprojpersubset 99 --tv 0.05", "cg --gamma 9e5 --spacing 18,20,18"}) {
    const std::string command = "twinvox " + method + " -p . -r '^p.mha$' -g g.xml --size 12 " +
                                (method.starts_with("sart") ? "--spacing 18 " : "");
    succeed(command + "-n 2 -o two.mha --backend cpu");
    succeed(command + "-n 4 -o four.mha --backend cpu");
    succeed(with("kill@0:14") + command +
            "-n 5 -o v.mha --output-every 2 --iteration-file-name %%_%02d.nii.gz --report r.json");
    EXPECT_EQ(json_in("r.json")["pieces"][0]["backend"], "cuda");
    EXPECT_EQ(difference("%_02.nii.gz", "two.mha"), 0) << method;
    EXPECT_EQ(difference("%_04.nii.gz", "four.mha"), 0) << method;
    EXPECT_GT(difference("v.mha", "four.mha"), 1e-3);
  }
  for (const std::string pattern : {"a.mha", "%s.mha", "%d%d.mha", "%n%d.mha"}) {
    const Outcome refused = run(solvers.back() + "-o x.mha --output-every 1 --iteration-file-name " + pattern);
    EXPECT_EQ(refused.code, 2);
    EXPECT_THAT(refused.err, testing::HasSubstr("needs one %d"));
  }
}

TEST_F(IterativeCommands, MoveToTheCpuForWhatOnlyItComputes) {
  const std::string sart = "twinvox sart -n 2 --nprojpersubset 6 --overhang ignore" + scan;
  succeed(sart + "-o plain.mha --backend cpu --step 3");
  for (const std::string options : {"--fp CudaRayCast", "--bp cudavoxelbased", "--bp CudaRayCast"}) {
    const std::string command = with("").append(sart).append(options);
    const Outcome outcome = succeed(command + " -o v.mha --report r.json");
    EXPECT_THAT(outcome.err, testing::HasSubstr("leave out " + options.substr(0, options.find(' '))));
    EXPECT_EQ(json_in("r.json")["backend"], "cpu");
    EXPECT_GT(difference("v.mha", "plain.mha"), 1e-3) << options;
    EXPECT_LT(difference("v.mha", "plain.mha"), 0.3) << options;
    EXPECT_EQ(run(command + " -o x.mha --backend cuda").code, 3);
  }
  EXPECT_THAT(run(solvers.back() + "--bp CudaVoxelBased -o x.mha").err, testing::HasSubstr("--tv does not go with"));
  EXPECT_THAT(run(sart + "--fp Zeng -o x.mha").err, testing::HasSubstr("not 'Zeng'"));
}

TEST_F(IterativeCommands, SayWhenSartDiverges) {
  const std::string sart = "twinvox sart -n 4 --backend cpu -o v.mha" + scan, warning = "may diverge";
  EXPECT_THAT(succeed(sart + "--reset_nesterov 1000 -l 0.9").err, testing::HasSubstr(warning));
  EXPECT_THAT(succeed(sart + "--reset_nesterov 4").err, testing::Not(testing::HasSubstr(warning)));
  const std::string displaced =
      "twinvox sart -n 1 --backend cpu -o v.mha -p . -r '^p.mha$' --size 12 --sid 1000 --sdd 1500 --proj_iso_x 90 -l "
      "1.2";
  EXPECT_THAT(run(displaced).err, testing::HasSubstr("diverges with --lambda above 1"));
  succeed(displaced + " --nodisplaced");
}

TEST_F(IterativeCommands, ACalibratedFitOutlastsTheGpuAndResumes) {
  succeed("twinvox geometry -n 40 --sid 1000 --sdd 1500 --proj_iso_x 70 -o true.xml");
  succeed("twinvox phantom projections --backend cpu -g true.xml --size 64,24 --spacing 6,12 -o p.mha");
  const std::string command = "twinvox fdk -p . -r '^p.mha$' --sid 1000 --sdd 1500 --calibrate --fit --spacing 8 -d 4 ";
  succeed(command + "-o e.mha --backend cpu");
  EXPECT_EQ(run(with("kernel_fault@0:6") + command + "-o v.mha --resume --backend cuda").code, 3);
  succeed(with("") + command + "-o v.mha --resume --report r.json");
  EXPECT_EQ(json_in("r.json")["pieces"][0]["backend"], "checkpoint");
  EXPECT_EQ(json_in("r.json")["backend"], "cuda");
  EXPECT_LT(difference("v.mha", "e.mha"), 1e-5);
}

TEST_F(IterativeCommands, GammaCountsPerUnitOfLength) {
  // In a world twice as large, the misfit of a volume grows fourfold and its squared gradient falls to a quarter.
  Image pixels = read_image(folder / "p.mha");
  const auto reconstruct = [&](int scale, const std::string& output) {
    write_image(folder / "scaled.mha", {centred_grid(pixels.grid.size, {9.0 * scale, 9.0 * scale, 1}), pixels.samples});
    succeed(
        fmt::format("twinvox cg -n 3 --backend cpu -p . -r scaled.mha --sid {} --sdd {} --size 12 --spacing {} "
                    "--gamma {} -o {}",
                    1000 * scale, 1500 * scale, 18 * scale, 3e6 * std::pow(scale, 4), output));
  };
  reconstruct(1, "e.mha");
  for (float& pixel : pixels.samples) pixel *= 2;
  reconstruct(2, "v.mha");
  EXPECT_LT(difference("v.mha", "e.mha"), 1e-5);
}

TEST_F(IterativeCommands, ProjectAddsNoiseAndClipsRays) {
  const std::string project = "twinvox project --backend cpu -i expected.mha -g g.xml --size 30 --spacing 12 ";
  succeed(project + "-o e.mha");
  succeed(project + "-o v.mha --gaussian 3 --seed 5");
  Image clean = read_image(folder / "e.mha");
  const std::vector<float> noisy = read_image(folder / "v.mha").samples;
  double squares = 0;
  for (size_t at = 0; at < noisy.size(); ++at) squares += std::pow(noisy[at] - clean.samples[at], 2);
  EXPECT_NEAR(std::sqrt(squares / noisy.size()), 3, 0.05);
  succeed(project + "-o cut.mha --gaussian 3 --seed 5 --resume");
  EXPECT_EQ(difference("cut.mha", "v.mha"), 0);

  std::ranges::fill(clean.samples, 0.3F);  // Short of the volume.
  write_image(folder / "clip.mha", clean);
  succeed(project + "-o v.mha --inferiorclipimage clip.mha");
  EXPECT_LT(difference("v.mha", "e.mha"), 1e-6);
  succeed(project + "-o v.mha --superiorclipimage clip.mha");
  EXPECT_THAT(read_image(folder / "v.mha").samples, testing::Each(0));
  std::ranges::fill(clean.samples, 550.0F);
  write_image(folder / "clip.mha", clean);
  EXPECT_THAT(run(project + "-o x.mha --inferiorclipimage clip.mha").err, testing::HasSubstr("is above 1"));
}

TEST_F(IterativeCommands, NewOptionsLeaveOlderAbbreviationsAlone) {
  succeed(fdk + " -o v.mha --ba cpu --report r.json");
  EXPECT_EQ(json_in("r.json")["backend"], "cpu");
  succeed(solvers.front() + "-o v.mha --t 1 --report r.json");
  EXPECT_EQ(json_in("r.json")["threads"], 1);
  EXPECT_THAT(succeed("twinvox cg --h").out, testing::HasSubstr("Usage"));
  EXPECT_THAT(run(solvers.front() + "-o v.mha --fi 3").err, testing::HasSubstr("--first_angle describes"));
  succeed("twinvox phantom dwi --o head --fi=5 --size 8,8,8 --voxel 20 --directions 1");
  EXPECT_EQ(folder.read("head/dwi.bval"), "0 2000 1000\n");
}

TEST_F(IterativeCommands, VerifyOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  for (const std::string& command : {solvers.front() + "--reset_nesterov 4 --tv 0.02 ", solvers.front(), solvers.back(),
                                     "twinvox mbir" + scan, fdk + " --calibrate --rings 2 ",
                                     std::string("twinvox project -i expected.mha -g g.xml --size 30 --spacing 12 ")}) {
    succeed("twinvox verify -- " + command + "-o v.mha --report r.json");
    EXPECT_EQ(json_in("r.json")["backend"], "cuda") << command;
    EXPECT_TRUE(json_in("r.json")["fallbacks"].empty()) << command;
  }
}

}  // namespace
}  // namespace twinvox::test

#include "io/file/table.h"
#include "io/fsl/fsl_writer.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

/// A head recorded with both polarities: "plus" and "minus" hold a b=0 and a weighted volume, and "pair" both b=0.
class TopupCommand : public testing::Test, protected InFolder {
 protected:
  void SetUp() override {
    succeed(
        "FSLOUTPUTTYPE=NIFTI twinvox phantom dwi -o in --size 23,29,19 --voxel 7 --shells 1000 --directions 1 "
        "--both-polarities --motion 0 --eddy 0 --field 25 --snr 200");
    const std::vector<float> series = image("in/dwi.nii");
    for (const auto& [name, first, second] : {std::tuple{"plus", 0, 1}, {"minus", 2, 3}, {"pair", 0, 2}}) {
      FslWriter writer(folder / name, {.is_compressed = false}, FslImage(folder / "in/dwi").header(), 2);
      for (const int n : {first, second}) {
        std::vector<float> volume(&series[n * voxels], &series[n * voxels] + voxels);
        writer.append(volume);
      }
    }
  }

  std::vector<float> image(const std::string& name) const { return read_image(folder / name).samples; }
  /// The relative error within the mask, over as many volumes as `found` has.
  double error_of(std::vector<float> found, std::vector<float> expected, const Path& mask_file = "in/mask.nii") const {
    const std::vector<float> mask = image(mask_file);
    expected.resize(found.size());
    for (size_t at = 0; at < found.size(); ++at)
      found[at] *= mask[at % mask.size()], expected[at] *= mask[at % mask.size()];
    return relative_l2(found, expected);
  }
  void expect_refusal(const std::string& command, const std::string& message) const {
    const std::vector<std::string> before = folder.names();
    const Outcome outcome = run(command + " --backend=cpu");
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, testing::HasSubstr(message));
    EXPECT_EQ(folder.names(), before);
  }

  const int64_t voxels = int64_t{23} * 29 * 19;
  const std::string topup = "twinvox topup --imain=pair --datain=in/acqp.txt --out=t --fout=hz ";
  const std::string quick = topup + "--warpres=28,14 --fwhm=10,0 --miter=3 ";
  const std::string apply = "twinvox applytopup --datain=in/acqp.txt --topup=t ";
};

TEST_F(TopupCommand, WritesWhatItsCallersRead) {
  const Outcome outcome = succeed(topup +
                                  "--config=b02b0.cnf --iout=i.nii --logout=log --jacout=jac --rbmout=xfm "
                                  "--dfout=warp --scale=1 --nthr=2 --verbose --backend=cpu");
  EXPECT_THAT(outcome.err,
              testing::AllOf(testing::HasSubstr("correlate 0.88"), testing::Not(testing::HasSubstr("warning"))));
  const std::vector<float> hz = image("hz.nii.gz"), warp = image("warp_02.nii.gz");
  EXPECT_LT(error_of(hz, image("in/field.nii")), 0.05);
  EXPECT_EQ(FslImage(folder / "hz").header().intent(), 2018);
  const FslImage coefficients(folder / "t_fieldcoef");
  EXPECT_EQ(coefficients.header().intent(), 2016);
  EXPECT_EQ(coefficients.header().described_grid().size, Int3({23, 29, 19}));
  EXPECT_EQ(coefficients.header().described_grid().spacing.y, 7);
  EXPECT_THAT(folder.read("t_movpar.txt"), testing::StartsWith("0  0  0  0  0  0  \n"));
  EXPECT_THAT(folder.read("log"), testing::HasSubstr("\n--warpres=20,16,14,12,10,6,4,4,4\n"));
  EXPECT_EQ(folder.read("xfm_01.mat"), "1  0  0  0  \n0  1  0  0  \n0  0  1  0  \n0  0  0  1  \n");
  EXPECT_NEAR(read_table(folder / "xfm_02.mat").rows[2][3], 0, 0.1);

  const double readout = read_table(folder / "in/acqp.txt").rows[0][3];
  const int64_t at = offset_of({11, 20, 7}, {23, 29, 19});
  EXPECT_NEAR(warp[voxels + at], -7 * readout * hz[at], 1e-4);
  EXPECT_EQ(warp[at], 0);
  EXPECT_NEAR(image("jac_01.nii.gz")[at], 1 + readout * (hz[at + 23] - hz[at - 23]) / 2, 0.02);
  EXPECT_NEAR(image("jac_01.nii.gz")[at] + image("jac_02.nii.gz")[at], 2, 1e-3);

  succeed(apply + "--imain=pair --inindex=1 --method=jac --out=again --backend=cpu");
  std::vector<float> first = image("i.nii.gz");
  first.resize(voxels);
  EXPECT_LT(error_of(first, image("again.nii.gz")), 1e-5);
}

TEST_F(TopupCommand, ItsFieldCorrectsAndRestoresSeries) {
  succeed(topup + "--config=b02b0_1 --backend=cpu");
  const std::vector<float> truth = image("in/truth.nii");
  const double before = error_of(image("plus.nii"), truth);
  for (const char* options : {"-i=plus -x=1 -m=jac", "-i minus -x 2 -m jac", "-i=plus,minus -x=1,2 --method=jac",
                              "-i=plus,minus -x=1,2", "-i=minus,plus -x=2,1 --interp=trilinear -d=short"}) {
    succeed(apply + options + " -o=o --backend=cpu");
    EXPECT_LT(error_of(image("o.nii.gz"), truth), before / 4) << options;
  }
  EXPECT_EQ(require_image(folder / "o.nii.gz").type, PixelType::int16);
  EXPECT_THAT(succeed(apply + "-i=plus -x=1 -m=jac -d=char -o=o --backend=cpu").err,
              testing::HasSubstr("were clipped"));
}

TEST_F(TopupCommand, ItsMovementsTakeApplytopupAndEddyToTheFirstVolume) {
  // In the volumes of the second polarity the head lies one voxel further along x.
  std::vector<float> series = image("in/dwi.nii");
  std::rotate(series.begin() + 2 * voxels, series.end() - 1, series.end());
  const auto write = [&](const char* name, const std::vector<int>& volumes) {
    FslWriter writer(folder / name, {.is_compressed = false}, FslImage(folder / "in/dwi").header(), volumes.size());
    for (const int n : volumes) writer.append(std::span(series).subspan(n * voxels, voxels));
  };
  write("pair", {0, 2});
  write("minus", {2, 3});
  write("all", {0, 1, 2, 3});
  succeed(quick + "--backend=cpu");
  EXPECT_NEAR(read_table(folder / "t_movpar.txt").rows.at(1).at(0), -7, 0.03);

  succeed(apply + "-i=minus -x=2 -m=jac -o=applied --backend=cpu");
  EXPECT_LT(error_of(image("applied.nii.gz"), image("in/truth.nii")), 0.025);
  succeed(
      "twinvox eddy --imain=all --mask=in/mask --acqp=in/acqp.txt --index=in/index.txt --bvecs=in/dwi.bvec "
      "--bvals=in/dwi.bval --topup=t --flm=movement --niter=0 --dont_peas --out=e --backend=cpu");
  EXPECT_NEAR(read_table(folder / "e.eddy_parameters").rows.at(2).at(0), 7, 0.03);
  EXPECT_LT(error_of(image("e.nii.gz"), image("in/truth.nii")), 0.07);
}

TEST_F(TopupCommand, HonoursEveryOptionThatBearsOnTheResult) {
  succeed(quick + "--backend=cpu --fout=usual");
  EXPECT_THAT(folder.read("pair.topup_log"), testing::HasSubstr("\n--warpres=28,14\n"));
  for (const char* option :
       {"--warpres=28,21", "--subsamp=2,1", "--fwhm=10,6", "--miter=1", "--lambda=1e-2", "--estmov=0", "--minmet=1",
        "--regmod=membrane_energy", "--interp=linear", "--scale=1", "--regrid=0", "--ssqlambda=0"}) {
    succeed(quick + "--backend=cpu " + option);
    EXPECT_GT(difference("hz.nii.gz", "usual.nii.gz"), 3e-4) << option;
    EXPECT_LT(error_of(image("hz.nii.gz"), image("in/field.nii")), 0.1) << option;
  }
}

TEST_F(TopupCommand, FindsConfigurationsAndReadsThemAsPeopleSaveThem) {
  succeed(quick + "--backend=cpu --fout=usual");
  std::filesystem::create_directories(folder / "fsl/etc/flirtsch");
  folder.write("fsl/etc/flirtsch/b02b0.cnf",
               "\xEF\xBB\xBF# Mine\r\n\r\n--warpres=28, 14\r\n--FWHM = 10,0  # mm\r\n--miter=9");
  succeed("FSLDIR=fsl " + topup + "--config=b02b0.cnf --miter=3 --backend=cpu");
  EXPECT_TRUE(folder.read("hz.nii.gz") == folder.read("usual.nii.gz"));
}

TEST_F(TopupCommand, SuggestsAConfigurationWhereOneLevelFails) {
  folder.write("rows.txt", "0 1 0 0.05\n0 -1 0 0.05\n");
  EXPECT_THAT(succeed("twinvox topup --imain=plus --datain=rows.txt --backend=cpu").err,
              testing::HasSubstr("try --config=b02b0.cnf"));
}

TEST_F(TopupCommand, TakesASingleSliceAndIdenticalVolumes) {
  std::vector<float> slices = noise(int64_t{9} * 12);
  slices.insert(slices.end(), slices.begin(), slices.end());
  FslWriter(folder / "flat", {}, FslHeader(CentredGrid{{9, 12, 1}, {2, 2, 5}}), 2).append(slices);
  succeed(topup + "--imain=flat --config=b02b0.cnf --backend=cpu");
  EXPECT_THAT(image("hz.nii.gz"), testing::Each(testing::FloatNear(0, 1e-3)));
}

TEST_F(TopupCommand, RefusesByNameAndLeavesNothing) {
  folder.write("same.txt", "0 1 0 0.05\n0 1 0 0.05\n");
  folder.write("three.txt", "0 1 0 0.05\n0 -1 0 0.05\n0 1 0 0.05\n");
  std::vector<float> empty(2 * voxels);
  FslWriter(folder / "empty", {}, FslImage(folder / "pair").header(), 2).append(empty);
  expect_refusal(topup + "--datain=same.txt", "same.txt gives every volume the same phase encoding");
  expect_refusal(topup + "--datain=three.txt", "three.txt has 3 rows, but pair.nii has 2 volumes");
  expect_refusal(topup + "--imain=in/mask", "has 1 volume;");
  expect_refusal(topup + "--imain=empty", "volume 0 of empty.nii.gz has no signal");
  expect_refusal(topup + "--splineorder=2", "--splineorder=2 is not implemented");
  expect_refusal(topup + "--config=b02b0.cnf --fwhm=4,0", "--fwhm has 2 values and --warpres has 9");
  expect_refusal(topup + "--config=mine.cnf", "there is no file mine.cnf");
  expect_refusal(topup + "--iout=in/hz", "two outputs");
  succeed(quick + "--backend=cpu");
  expect_refusal(apply + "-i plus -x 1 -o o", "pass --method=jac");
  expect_refusal(apply + "-i plus -x 3 -o o", "names row 3, but in/acqp.txt has 2");
  expect_refusal(apply + "-i plus,minus -x 1 -o o", "names 2 series and --inindex 1 row");
  expect_refusal(apply + "-i plus,in/dwi -x 1,2 -o o", "plus.nii has 2 volumes and in/dwi.nii has 4");
}

TEST_F(TopupCommand, SurvivesTheGpuAndResumesToTheSameBits) {
  succeed(quick + "--backend=cpu --fout=expected");
  for (const char* fault : {"kernel_fault@0:0", "kill@0:5", "abort@0:8"}) {
    succeed(with(fault) + quick + "--report=r.json");
    EXPECT_EQ(json_in("r.json")["fallbacks"].size(), 1) << fault;
    EXPECT_TRUE(folder.read("hz.nii.gz") == folder.read("expected.nii.gz")) << fault;
  }
  succeed(with("") + quick + "--gpu-memory=100K --report=r.json");
  EXPECT_EQ(json_in("r.json")["fallbacks"].back()["kind"], "out_of_memory");

  EXPECT_EQ(run(with("kernel_fault@0:5") + quick + "--resume --backend=cuda").code, 3);
  succeed(quick + "--resume --backend=cpu --report=r.json");
  EXPECT_EQ(json_in("r.json")["pieces"][0]["backend"], "checkpoint");
  EXPECT_TRUE(folder.read("hz.nii.gz") == folder.read("expected.nii.gz"));

  EXPECT_THAT(run(with("wrong@0:0") + "twinvox verify -- " + quick).out, testing::HasSubstr("FAIL t_fieldcoef"));
  EXPECT_THAT(succeed(with("") + "twinvox verify -- " + quick).out, testing::HasSubstr("PASS t_fieldcoef"));
  succeed(apply + "-i=plus,minus -x=1,2 -o=expected --backend=cpu");
  succeed(with("kernel_fault@0:1") + apply + "-i=plus,minus -x=1,2 -o=o");
  EXPECT_TRUE(folder.read("o.nii.gz") == folder.read("expected.nii.gz"));
}

TEST_F(TopupCommand, VerifiesOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  for (const std::string& command : {topup + "--config=b02b0.cnf --iout=i", apply + "-i=plus,minus -x=1,2 -o=o"}) {
    succeed("twinvox verify -- " + command + " --report=r.json");
    EXPECT_EQ(json_in("r.json")["backend"], "cuda");
    EXPECT_TRUE(json_in("r.json")["fallbacks"].empty());
  }
}

TEST_F(TopupCommand, MatchesFslOnAMeasuredHead) {
  TWINVOX_NEEDS_SHARED_DATA();
  const Path set = std::filesystem::absolute(shared_data()) / "dwi/prisma-mb3-appa";
  std::filesystem::create_directory_symlink(set, folder / "set");
  succeed("FSLOUTPUTTYPE=NIFTI twinvox applytopup -i set/dwi -x 1 -a set/acqp.txt -t set/fsl/topup -m jac -o o");
  std::vector<float> ours = image("o.nii");
  const auto size = std::ssize(ours) / 21;
  std::copy_n(&ours[7 * size], size, &ours[size]);
  ours.resize(2 * size);
  EXPECT_LT(error_of(ours, image("set/fsl/applytopup_jac_volumes_0_7.nii.gz"), "set/mask.nii.gz"), 1e-4);

  succeed(topup + "--imain=set/b0_pair --datain=set/acqp.txt --config=b02b0.cnf --iout=i --logout=log");
  EXPECT_LT(error_of(image("hz.nii.gz"), image("set/fsl/topup_field.nii.gz"), "set/mask.nii.gz"), 0.12);
  const std::vector<float> pair = image("i.nii.gz");
  EXPECT_LT(error_of({pair.begin() + size, pair.end()}, pair, "set/mask.nii.gz"), 0.04);
}

}  // namespace
}  // namespace twinvox::test

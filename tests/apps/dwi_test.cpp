#include <numeric>

#include "io/file/table.h"
#include "io/fsl/fsl_writer.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

/// A head recorded with both polarities, as a converter would leave it: "ap" and "pa" of 8 volumes, and a lone "b0".
class DwiCommand : public testing::Test, protected InFolder {
 protected:
  void SetUp() override {
    succeed(
        "FSLOUTPUTTYPE=NIFTI twinvox phantom dwi -o in --size 21,26,18 --voxel 8 --shells 1000 --directions 7 "
        "--both-polarities --field 25 --snr 100 --motion 2");
    convert("ap", {0, 8}, "j");
    convert("pa", {8, 16}, "j-");
    convert("b0", {8, 9}, "j-");
    for (const char* table : {"b0.bval", "b0.bvec"}) std::filesystem::remove(folder / table);
  }

  void convert(const std::string& name, Range volumes, const std::string& direction, float gain = 1,
               const std::string& more = "") const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::vector<float> samples = image("in/dwi.nii");
    for (float& value : samples) value *= gain;
    FslWriter(folder / name, {.is_compressed = false}, FslImage(folder / "in/dwi").header(), volumes.size())
        .append(std::span(samples).subspan(volumes.begin * voxels, volumes.size() * voxels));
    for (const std::string table : {".bval", ".bvec"}) {
      std::string text;
      for (const auto& row : read_table(folder / ("in/dwi" + table)).rows) {
        for (int64_t n = volumes.begin; n < volumes.end; ++n) text += std::to_string(row[n]) + " ";
        text += "\n";
      }
      folder.write(name + table, text);
    }
    std::vector<double> times(18);
    const auto groups = read_table(folder / "in/slspec.txt").rows;
    for (size_t shot = 0; shot < groups.size(); ++shot) {
      for (const double slice : groups[shot]) times[static_cast<size_t>(slice)] = 0.1 * shot;
    }
    const nlohmann::json sidecar{
        {"PhaseEncodingDirection", direction}, {"TotalReadoutTime", 0.05}, {"SliceTiming", times}};
    folder.write(name + ".json", "{" + more + sidecar.dump().substr(1));
  }

  std::vector<float> image(const std::string& name) const { return read_image(folder / name).samples; }
  double error_of(const std::string& name, const std::string& true_name = "in/truth.nii") const {
    std::vector<float> found = image(name), truth = image(true_name);
    const std::vector<float> mask = image("in/mask.nii");
    truth.resize(found.size());
    for (size_t at = 0; at < found.size(); ++at) found[at] *= mask[at % voxels], truth[at] *= mask[at % voxels];
    return relative_l2(found, truth);
  }
  Outcome quickly(const std::string& rest) const { return succeed(quick + "--backend=cpu " + rest); }
  void expect_refusal(const std::string& rest, const std::string& message) const {
    const Outcome outcome = run("twinvox dwi --backend=cpu " + rest);
    EXPECT_EQ(outcome.code, 2) << rest;
    EXPECT_THAT(outcome.err, testing::HasSubstr(message));
    EXPECT_THAT(folder.names(), testing::Each(testing::Not(testing::StartsWith("o"))));
  }

  const int64_t voxels = int64_t{21} * 26 * 18;
  const std::string quick =
      "twinvox dwi --eddy-options='--niter=2 --mporder=0' "
      "--topup-options='--warpres=32,16 --fwhm=10,0 --subsamp=1 --miter=4 --lambda=1e-5 --estmov=1 --minmet=1' ";
};

TEST_F(DwiCommand, CorrectsAReversedPairAndSaysWhatItInferred) {
  const Outcome outcome = succeed("twinvox dwi ap.nii pa -o o --html o.html --backend=cpu");
  for (const char* said :
       {"ap.nii: 1 at b=0, 7 at b=1000; phase encoding j, readout 0.05 s; 18 slices in 9 excitations",
        "pa.nii: 1 at b=0, 7 at b=1000; phase encoding j-", "16 volumes for susceptibility",
        "within volumes (order 3)"}) {
    EXPECT_THAT(outcome.err, testing::HasSubstr(said));
  }
  EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("phase encoding.")));
  EXPECT_LT(error_of("o.nii.gz"), error_of("in/dwi.nii") / 3);
  const std::vector<float> mask = image("o_mask.nii.gz"), true_mask = image("in/mask.nii");
  const auto overlap = [](const std::vector<float>& a, const std::vector<float>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const double dice = 2 * overlap(mask, true_mask) / (overlap(mask, mask) + overlap(true_mask, true_mask));
  EXPECT_GT(dice, 0.94);
  EXPECT_LT(error_of("o_field.nii.gz", "in/field.nii"), 0.12);
  EXPECT_EQ(read_table(folder / "o.bval").rows, read_table(folder / "in/dwi.bval").rows);
  EXPECT_EQ(folder.read("o.bvec"), folder.read("o.eddy_rotated_bvecs"));
  EXPECT_EQ(read_table(folder / "o.acqp.txt").rows, read_table(folder / "in/acqp.txt").rows);
  EXPECT_EQ(read_table(folder / "o.index.txt").rows, read_table(folder / "in/index.txt").rows);
  EXPECT_EQ(read_table(folder / "o.slspec.txt").rows, read_table(folder / "in/slspec.txt").rows);
  EXPECT_GT(json_in("o.json")["b0_correlation_after"], 0.99);
  EXPECT_THAT(folder.read("o.html"),
              testing::AllOf(testing::HasSubstr("pa.nii (j-): after"), testing::HasSubstr("Brain mask")));
}

TEST_F(DwiCommand, UsesALoneReversedVolumeForTheFieldOnly) {
  EXPECT_THAT(quickly("b0 ap -o with").err, testing::HasSubstr("b0.nii: used for the field"));
  EXPECT_THAT(quickly("ap -o without --mask in/mask").err, testing::HasSubstr("susceptibility distortion stays"));
  EXPECT_EQ(FslImage(folder / "with").volumes(), 8);
  EXPECT_LT(error_of("with.nii.gz"), error_of("without.nii.gz") / 2);
  EXPECT_FALSE(std::filesystem::exists(folder / "without_field.nii.gz"));
  EXPECT_EQ(image("without_mask.nii.gz"), image("in/mask.nii"));
}

TEST_F(DwiCommand, ListsWhatItInferredAndWhatItWasGivenAsOptionsOfEddy) {
  succeed("twinvox dwi ap -o o --backend=cpu --keep-outliers --eddy-options='--s2v_niter=0 --niter=00 --flm=LINEAR'");
  EXPECT_EQ(folder.read("o.eddy_command_txt"),
            "twinvox eddy --imain=ap.nii --mask=o_mask --acqp=o.acqp.txt --index=o.index.txt --bvecs=o.bvec "
            "--bvals=o.bval --out=o --flm=LINEAR --ref_scan_no=0 --niter=00 --ol_type=both --slspec=o.slspec.txt "
            "--mporder=3 --s2v_niter=0 --epvalid --cnr_maps\n");
  for (const char* line :
       {"\n--mporder=3\n", "\n--repol=False\n", "\n--epvalid=True\n", "# Width of a shell\n--b_range=100\n"})
    EXPECT_THAT(folder.read("o.eddy_values_of_all_input_parameters"), testing::HasSubstr(line));
}

TEST_F(DwiCommand, ScalesRunsToOneGain) {
  convert("bright", {8, 16}, "j-", 1.5);
  EXPECT_THAT(quickly("ap bright -o o").err, testing::HasSubstr("bright.nii: multiplied by 0.6"));
  quickly("ap pa -o expected");
  EXPECT_LT(difference("o.nii.gz", "expected.nii.gz"), 3e-3);
}

TEST_F(DwiCommand, WarnsOfEachWayToMisstateThePhaseEncoding) {
  convert("again", {0, 8}, "j");
  std::vector<float> moved = image("ap.nii");
  std::rotate(moved.begin(), moved.begin() + 21, moved.end());
  FslWriter(folder / "moved", {}, FslImage(folder / "ap").header(), 1).append(std::span(moved).first(voxels));
  for (const auto& [arguments, warning] : {std::pair{"ap pa --pe j,j", "If one of them is reversed"},
                                           {"ap b0 --pe j,j", "b0.nii is not used"},
                                           {"ap again --pe j,j-", "may not be reversed after all"},
                                           {"ap moved --pe j,j- --readout 0.05", "may not be reversed after all"},
                                           {"ap pa --pe i,i-", "still differ"},
                                           {"ap pa again --pe j,j-,j-", "agree worse"}}) {
    EXPECT_THAT(quickly(std::string(arguments) + " -o o").err, testing::HasSubstr(warning)) << arguments;
  }
  // Both signs wrong only negate the field.
  quickly("ap pa -o expected");
  EXPECT_THAT(quickly("ap pa --pe j-,j -o o").err, testing::Not(testing::HasSubstr("phase encoding.")));
  EXPECT_LT(difference("o.nii.gz", "expected.nii.gz"), 1e-3);
}

TEST_F(DwiCommand, ReadsSidecarsAsConvertersAndPeopleWriteThem) {
  quickly("ap b0 -o expected");
  std::filesystem::rename(folder / "ap.bval", folder / "ap.BVALS");
  folder.write("b0.bval", "5\r\n");
  folder.write(
      "b0.json",
      "\xEF\xBB\xBF{\r\n\"PhaseEncodingDirection\": \"Y-\", \"EffectiveEchoSpacing\": \"0.002\", \"EchoTime\": null}");
  quickly("ap b0 -o o");
  EXPECT_LT(difference("o.nii.gz", "expected.nii.gz"), 1e-5);
  folder.write("ap.json", R"({"PhaseEncodingAxis": "j", "SliceTiming": [0, 1]})");
  EXPECT_THAT(quickly("ap -o o").err, testing::AllOf(testing::HasSubstr("sign of its phase encoding is unknown"),
                                                     testing::HasSubstr("slice timing is not used")));
}

TEST_F(DwiCommand, RefusesByNameAndLeavesNothing) {
  expect_refusal("ap", "name the outputs with --out");
  expect_refusal("ap ap.nii -o o", "ap.nii is given twice");
  expect_refusal("b0 -o o", "no series has a b-value above 100; put b0.bval");
  expect_refusal("ap pa -o o --pe j", "--pe has 1 value for 2 series");
  expect_refusal("ap -o o --pe AP", "'AP' is no image axis");
  expect_refusal("ap -o o --eddy-options=--resamp=lsr", "dwi settles --resamp itself");
  expect_refusal("ap -o o --eddy-options=--estimate_move_by_susceptibility", "needs the field");
  expect_refusal("ap -o o --dry-run", "belongs to 'twinvox dwi --bids");
  expect_refusal("ap -o ap", "is both an input and an output");
  folder.write("pa.json", R"({"PhaseEncodingDirection": "j-", "TotalReadoutTime": 50})");
  expect_refusal("ap pa -o o", "pa.json: TotalReadoutTime is 50; give it in seconds");
  folder.write("pa.json", R"({"PhaseEncodingDirection": "j-"})");
  expect_refusal("ap pa -o o", "pa.nii has no TotalReadoutTime, though another series has");
  folder.write("pa.json", R"({"PhaseEncodingAxis": "j"})");
  expect_refusal("ap pa -o o", "but not its sign");
  expect_refusal("pa -o o --eddy-options=--mporder=2", "add the same SliceTiming");
  std::filesystem::remove(folder / "pa.json");
  expect_refusal("ap pa -o o", "there is no pa.json");
  std::filesystem::remove(folder / "ap.bvec");
  expect_refusal("ap -o o", "there is no ap.bvec");
}

TEST_F(DwiCommand, SurvivesTheGpuAndResumesToTheSameBits) {
  quickly("ap b0 -o expected");
  for (const char* fault : {"kill@0:3", "kernel_fault@0:14"}) {
    succeed(with(fault) + quick + "ap b0 -o o --report=r.json");
    EXPECT_EQ(json_in("r.json")["fallbacks"].size(), 1) << fault;
    EXPECT_TRUE(folder.read("o.nii.gz") == folder.read("expected.nii.gz")) << fault;
  }
  EXPECT_EQ(run(with("kernel_fault@0:14") + quick + "ap b0 -o f --resume --backend=cuda").code, 3);
  quickly("ap b0 -o f --resume --report=r.json");
  EXPECT_GE(json_in("r.json")["pieces"][0]["count"], 2);
  EXPECT_TRUE(folder.read("f.nii.gz") == folder.read("expected.nii.gz"));
  EXPECT_THAT(run(with("wrong@0:0") + "twinvox verify -- " + quick + "ap b0 -o o").out,
              testing::HasSubstr("FAIL o_field"));
}

TEST_F(DwiCommand, VerifiesOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  succeed("twinvox verify -- dwi ap pa -o o --report=r.json");
  EXPECT_EQ(json_in("r.json")["backend"], "cuda");
  EXPECT_TRUE(json_in("r.json")["fallbacks"].empty());
}

TEST_F(DwiCommand, NeverLeavesAReversedBidsSeriesUnusedInSilence) {
  const std::string tie = R"("B0FieldIdentifier": "pair",)";
  convert("raw/sub-1/dwi/sub-1_dwi", {0, 8}, "j", 1, tie);
  convert("raw/sub-1/fmap/sub-1_dir-PA_epi", {8, 9}, "j-", 1, tie);
  folder.write("raw/sub-1/fmap/sub-1_acq-bold_epi.nii", "lost");
  folder.write("raw/sub-1/fmap/sub-1_acq-bold_epi.json", R"({"IntendedFor": "func/bold.nii"})");
  quickly("--bids raw o");
  EXPECT_LT(error_of("o/sub-1/dwi/sub-1_desc-preproc_fieldmap.nii.gz", "in/field.nii"), 0.12);

  std::vector<float> samples = noise(voxels);
  FslWriter(folder / "raw/sub-1/fmap/sub-1_dir-PA_epi", {.is_compressed = false},
            FslHeader(CentredGrid{{21, 26, 18}, {7, 7, 7}}), 1)
      .append(samples);
  quickly("--bids raw o");
  EXPECT_THAT(folder.read("o/batch/summary.csv"), testing::HasSubstr("still differ after the correction"));
}

TEST_F(DwiCommand, CorrectsABidsDataSetIntoDerivatives) {
  convert("raw/sub-01/dwi/sub-01_dir-AP_dwi", {0, 8}, "j");
  convert("raw/sub-01/dwi/sub-01_dir-PA_dwi", {8, 16}, "j-");
  const std::string second = "raw/sub-02/ses-a/dwi/sub-02_ses-a_dwi";
  convert(second, {0, 8}, "j");
  for (const std::string table : {".bval", ".bvec", ".json"})
    std::filesystem::rename(folder / (second + table), folder / ("raw/dwi" + table));
  convert("raw/sub-02/ses-a/fmap/sub-02_ses-a_dir-PA_epi", {8, 9}, "j-", 1,
          R"("IntendedFor": "ses-a/dwi/sub-02_ses-a_dwi.nii",)");
  convert("raw/sub-02/ses-a/fmap/sub-02_ses-a_acq-bold_epi", {0, 1}, "j-", 1,
          R"("IntendedFor": ["ses-a/func/bold.nii"],)");
  std::filesystem::create_directories(folder / "raw/sub-03/dwi");
  folder.write("raw/sub-03/dwi/sub-03_dwi.nii.gz", "lost");
  folder.write("raw/dataset_description.json", "{}");

  expect_refusal("--bids raw raw", "raw is a data set that twinvox did not make");
  expect_refusal("--bids in o", "in holds no sub-*/dwi");
  quickly("--bids raw o --dry-run --subjects 01,sub-02");
  EXPECT_FALSE(std::filesystem::exists(folder / "o"));
  EXPECT_EQ(run(quick + "--backend=cpu --bids raw o").code, 2);
  EXPECT_EQ(json_in("o/dataset_description.json")["DatasetType"], "derivative");
  const std::string joined = "o/sub-01/dwi/sub-01_desc-preproc_dwi", single = "o/sub-02/ses-a/dwi/sub-02_ses-a_desc-";
  quickly("ap pa -o both");
  quickly("ap b0 -o one");
  EXPECT_LT(difference(joined + ".nii.gz", "both.nii.gz"), 1e-6);
  EXPECT_LT(difference(single + "preproc_dwi.nii.gz", "one.nii.gz"), 1e-6);
  EXPECT_EQ(difference(single + "brain_mask.nii.gz", "one_mask.nii.gz"), 0);
  EXPECT_LT(difference(single + "preproc_fieldmap.nii.gz", "one_field.nii.gz"), 1e-6);
  EXPECT_EQ(folder.read(single + "preproc_dwi.bvec"), folder.read("one.bvec"));
  EXPECT_THAT(folder.read(single + "preproc_dwi.html"), testing::HasSubstr("dir-PA_epi.nii (j-): after"));
  const auto written = std::filesystem::last_write_time(folder / (joined + ".nii.gz"));
  std::filesystem::remove_all(folder / "raw/sub-03");
  quickly("--bids raw o");
  EXPECT_TRUE(written == std::filesystem::last_write_time(folder / (joined + ".nii.gz")));
}

}  // namespace
}  // namespace twinvox::test

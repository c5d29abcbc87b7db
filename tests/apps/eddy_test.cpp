#include <map>
#include <numeric>
#include <set>

#include "io/file/table.h"
#include "io/fsl/eddy_tables.h"
#include "io/fsl/fsl_writer.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

/// A tiny series of 15 volumes in the folder "in".
class EddyCommand : public testing::Test, protected InFolder {
 protected:
  void SetUp() override {
    succeed(
        "FSLOUTPUTTYPE=NIFTI twinvox phantom dwi -o in --size 17,20,16 --voxel 10 --shells 1000 --directions 13 "
        "--dropouts 0.04 --eddy 2 --field 10");
  }

  static std::string eddy(const std::string& options, const Path& in = "in") {
    std::string command = "twinvox eddy --niter=2 --ol_nvox=30";
    for (const char* file :
         {"imain=dwi", "mask=mask", "acqp=acqp.txt", "index=index.txt", "bvecs=dwi.bvec", "bvals=dwi.bval"}) {
      command += " --" + std::string(file).insert(std::string_view(file).find('=') + 1, (in / "").string());
    }
    return command + " " + options;
  }
  Outcome correct(const std::string& options) const { return succeed(eddy("--backend=cpu --out=o " + options)); }
  std::vector<std::vector<double>> table(const std::string& name) const { return read_table(folder / name).rows; }
  std::vector<float> image(const std::string& name) const { return read_image(folder / name).samples; }
  int64_t volumes_of(const std::string& name) const { return FslImage(folder / name).volumes(); }

  void expect_refusal(const std::string& options, const std::string& message) const {
    const Outcome outcome = run(eddy("--backend=cpu --out=o " + options));
    EXPECT_EQ(outcome.code, 2) << options;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_THAT(folder.names(), testing::Each(testing::Not(HasSubstr("o."))));
  }

  const int64_t volumes = 15, voxels = int64_t{17} * 20 * 16;
};

TEST_F(EddyCommand, WritesWhatEddysCallersRead) {
  // nipype's and QSIPrep's options, with an option twice and a name that has dots.
  const Outcome outcome = succeed(eddy(
      "--flm=quadratic --ff=10.0 --fwhm=0.0 --interp=spline --resamp=jac --nvoxhp=1000 --slm=none --slm=linear --repol "
      "--data_is_shelled --cnr_maps --residuals --nthr=3 --initrand --mbs_ksp=10mm --mporder=0 --wss --rms --verbose "
      "--sep_offs_move --fields --dfields --with_outliers --field=in/field --slspec=in/slspec.txt --ol_type=both "
      "--backend=cpu --report=r.json --out=a.b"));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("2 at b=0, 13 at b=1000"), HasSubstr("--slm is given more than once")));
  EXPECT_EQ(json_in("r.json")["threads"], 3);
  for (const char* name :
       {"a.b", "a.b.eddy_outlier_free_data", "a.b.eddy_residuals", "a.b.eddy_fields", "a.b.eddy_with_outliers"}) {
    EXPECT_EQ(volumes_of(name), volumes) << name;
  }
  EXPECT_EQ(volumes_of("a.b.eddy_cnr_maps.nii.gz"), 2);
  EXPECT_EQ(volumes_of("a.b.eddy_displacement_fields.014"), 3);
  for (const auto& [suffix, rows, columns] :
       std::vector<std::tuple<std::string, size_t, size_t>>{{"parameters", 15, 16},
                                                            {"rotated_bvecs", 3, 15},
                                                            {"movement_rms", 15, 2},
                                                            {"restricted_movement_rms", 15, 2},
                                                            {"outlier_map", 15, 16},
                                                            {"outlier_n_stdev_map", 15, 16},
                                                            {"outlier_n_sqr_stdev_map", 15, 16}}) {
    const auto found = table("a.b.eddy_" + suffix);
    ASSERT_EQ(found.size(), rows) << suffix;
    EXPECT_EQ(found.back().size(), columns) << suffix;
    EXPECT_EQ(found[0][0], 0) << suffix;
  }
  EXPECT_THAT(folder.read("a.b.eddy_outlier_map"),
              StartsWith("One row per scan, one column per slice. Outlier: 1, Non-outlier: 0\n"));
  EXPECT_THAT(folder.read("a.b.eddy_outlier_report"),
              testing::ContainsRegex("^Slice [0-9]+ in scan [0-9]+ is an outlier with mean -"));
  EXPECT_THAT(folder.read("a.b.eddy_post_eddy_shell_alignment_parameters"),
              HasSubstr("applied to the data\n\nShell 1000 to b0-shell\n x-tr"));
  EXPECT_THAT(folder.read("a.b.eddy_post_eddy_shell_PE_translation_parameters"),
              HasSubstr("Shell 1000 to b0-shell: PE-translation = "));
  EXPECT_THAT(folder.read("a.b.eddy_command_txt"), HasSubstr(" --imain=in/dwi --mask=in/mask "));
  EXPECT_THAT(folder.read("a.b.eddy_values_of_all_input_parameters"),
              AllOf(HasSubstr("\n--repol=True\n"), HasSubstr("\n--ol_nstd=4\n")));
  EXPECT_EQ(json_in("a.b.eddy_shell_indicies.json")["Shells"][0]["Index"], nlohmann::json({0, 13}));
  EXPECT_GT(json_in("a.b.eddy.json")["outlier_slices"], 0);

  const std::vector<float> mask = image("in/mask.nii"), truth = image("in/truth.nii"),
                           maps = image("a.b.eddy_cnr_maps.nii.gz");
  const auto error_of = [&](const std::string& name) {
    std::vector<float> values = image(name);
    for (size_t at = 0; at < values.size(); ++at) values[at] = mask[at % voxels] > 0 ? values[at] : truth[at];
    return relative_l2(values, truth);
  };
  const double noise_alone = 25 * std::sqrt(volumes * std::reduce(mask.begin(), mask.end()) /
                                            std::transform_reduce(truth.begin(), truth.end(), truth.begin(), 0.0));
  EXPECT_GT(error_of("in/dwi.nii"), 2 * noise_alone);
  EXPECT_LT(error_of("a.b.nii.gz"), 1.25 * noise_alone);
  EXPECT_LT(error_of("a.b.nii.gz"), error_of("a.b.eddy_with_outliers.nii.gz"));
  const std::vector<float> residuals = image("a.b.eddy_residuals.nii.gz");
  const double squares = std::transform_reduce(residuals.begin(), residuals.end(), residuals.begin(), 0.0);
  // The noise is 25, and the prediction has an error of its own.
  EXPECT_NEAR(std::sqrt(squares / volumes / std::reduce(mask.begin(), mask.end())), 40, 10);
  EXPECT_EQ(maps[0], 0);
  EXPECT_GT(maps[offset_of({8, 10, 5}, {17, 20, 16})], 10);  // The phantom's signal is 40 times its noise.
}

TEST_F(EddyCommand, AppliesGivenParametersAndTurnsTheGradients) {
  const std::map<int64_t, std::string> given_rows{
      {1, "0 0 0 0 0 0.5 0 0 0 0\n"}, {2, "10 0 0 0 0 0 0 0 0 20\n"}, {3, "6 -3 0 0 0 0 0 0 0 0\n"}};
  std::string rows;
  for (int64_t n = 0; n < volumes; ++n) rows += given_rows.contains(n) ? given_rows.at(n) : "0 0 0 0 0 0 0 0 0 0\n";
  folder.write("p", rows);
  correct("--init=p --flm=linear --niter=0 --dont_peas --dont_sep_offs_move --dont_mask_output --dfields --fields");
  const Int3 size{17, 20, 16};
  const int64_t at = offset_of({8, 9, 8}, size);
  // One voxel along x by the movement, and one along y by 20 Hz for 0.05 s.
  EXPECT_NEAR(image("o.nii.gz")[2 * voxels + at], image("in/dwi.nii")[2 * voxels + offset_of({9, 10, 8}, size)], 0.01);
  EXPECT_NEAR(image("o.eddy_displacement_fields.002.nii.gz")[voxels + at], 10, 1e-4);
  EXPECT_EQ(image("o.eddy_fields.nii.gz")[2 * voxels + at], 20);
  EXPECT_EQ(table("o.eddy_movement_rms")[2][0], 10);
  // From the reference and from the volume before. The restricted ones leave out y, which encodes phase.
  const auto near = [](double first, double second) {
    return testing::ElementsAre(testing::DoubleNear(first, 1e-5), testing::DoubleNear(second, 1e-5));
  };
  EXPECT_THAT(table("o.eddy_movement_rms")[3], near(std::hypot(6, 3), std::hypot(4, 3)));
  EXPECT_THAT(table("o.eddy_restricted_movement_rms")[3], near(6, 4));
  const auto given = table("in/dwi.bvec");
  EXPECT_NEAR(table("o.eddy_rotated_bvecs")[0][1], std::cos(0.5) * given[0][1] - std::sin(0.5) * given[1][1], 1e-8);
  EXPECT_GT(image("o.nii.gz")[16], 0);
  correct("--init=p --flm=linear --niter=0");
  EXPECT_EQ(image("o.nii.gz")[16], 0);
}

TEST_F(EddyCommand, HonoursEveryOptionThatBearsOnTheResult) {
  const auto result = [&](const std::string& options) {
    correct("--niter=1 --repol --init=in/truth.eddy_parameters " + options);
    return folder.read("o.nii.gz") + folder.read("o.eddy_outlier_n_stdev_map");
  };
  std::set<std::string> results{result("")};
  for (const char* option : {"--flm=cubic",
                             "--slm=linear",
                             "--slm=quadratic",
                             "--b0_flm=linear",
                             "--b0_flm=linear --b0_slm=linear",
                             "--offset_model=quadratic",
                             "--dont_sep_offs_move",
                             "--dont_peas",
                             "--b0_peas",
                             "--ref_scan_no=3",
                             "--b0_only",
                             "--dwi_only",
                             "--fwhm=15",
                             "--interp=trilinear",
                             "--extrap=mirror",
                             "--nvoxhp=100",
                             "--nvoxhp=100 --initrand=5",
                             "--ff=2",
                             "--covfunc=expo",
                             "--hpcf=MML",
                             "--hpcf=GPP",
                             "--ol_nstd=1",
                             "--ol_nstd=1 --ol_pos",
                             "--ol_nstd=1 --ol_sqr",
                             "--ol_nvox=100",
                             "--ol_type=gw --mb=2",
                             "--ol_ec=2",
                             "--rep_noise",
                             "--epvalid",
                             "--field=in/field"}) {
    EXPECT_TRUE(results.insert(result(option)).second) << option;
  }
}

TEST_F(EddyCommand, HonoursTheOptionsThatNeedOtherInputs) {
  const auto result = [&](const std::string& options) {
    correct("--niter=0 --init=in/truth.eddy_parameters " + options);
    return folder.read("o.nii.gz") + folder.read("o.eddy_outlier_n_stdev_map");
  };
  succeed("twinvox phantom dwi -o two --size 17,20,16 --voxel 10 --shells 1000,1400 --directions 12");
  const auto scores = [&](const std::string& options) {
    succeed(eddy("--backend=cpu --out=o --niter=0 " + options, "two"));
    return folder.read("o.eddy_outlier_n_stdev_map");
  };
  for (const char* option : {"--ol_ss=pooled", "--b_range=500"}) EXPECT_NE(scores(option), scores("")) << option;
  folder.write("timing.json", R"({"SliceTiming": [0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7]})");
  EXPECT_EQ(result("--ol_type=gw --json=timing.json"), result("--ol_type=gw --mb=2"));
  EXPECT_NE(result("--ol_type=gw --mb=17 --mb_offs=1"), result(""));
  folder.write("shift.mat", "1 0 0 20\n0 1 0 0\n0 0 1 0\n0 0 0 1\n");
  EXPECT_NE(result("--field=in/field --field_mat=shift.mat"), result("--field=in/field"));
  std::string series = folder.read("in/dwi.nii");
  for (int64_t row = 1; row <= volumes * voxels / 17; ++row) series.replace(series.size() - row * 17 * 4, 4, 4, '\0');
  folder.write("edged.nii", series);
  EXPECT_NE(result("--imain=edged.nii --fep"), result("--imain=edged.nii"));
}

TEST_F(EddyCommand, FindsTheSameOutliersWhenItSmooths) {
  correct("--repol");
  const auto unsmoothed = table("o.eddy_outlier_map");
  correct("--repol --fwhm=4");
  EXPECT_EQ(table("o.eddy_outlier_map"), unsmoothed);
}

TEST_F(EddyCommand, SaysWhenAnOptionOrTheDataDefeatItsChecks) {
  folder.write("late.bval", "0 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000");
  std::string directions;
  for (int64_t n = 0; n < volumes; ++n) directions += "1 0 0\n";
  folder.write("late.bvec", directions);
  expect_refusal("--bvals=late.bval --bvecs=late.bvec --b0_peas", "--b0_peas needs b=0 volumes among");
  EXPECT_THAT(correct("--niter=0 --repol --ol_nvox=5000").err, HasSubstr("warning: no slice was tested"));
  EXPECT_THAT(correct("--niter=0 --ol_type=gw").err, HasSubstr("no multiband groups"));

  EXPECT_THAT(correct("--niter=0").err, testing::Not(HasSubstr("brighter")));
  std::vector<float> samples = image("in/dwi.nii");
  for (size_t at = 13 * voxels; at < samples.size(); ++at) samples[at] *= 1.2F;
  const std::string series = folder.read("in/dwi.nii");
  folder.write("joined.nii", series.substr(0, series.size() - 4 * samples.size()) +
                                 std::string(reinterpret_cast<const char*>(samples.data()), 4 * samples.size()));
  EXPECT_THAT(correct("--niter=0 --imain=joined.nii").err, HasSubstr("volume 13 is over 8% brighter than volume 0"));
}

TEST_F(EddyCommand, ItsOwnParametersReproduceItsOutputWithAFieldAndAnyReference) {
  const std::string options = "--field=in/field --ref_scan_no=13 --dont_mask_output ";
  correct(options);
  correct(options + "--init=o.eddy_parameters --niter=0 --dont_peas --dont_sep_offs_move --out=again");
  EXPECT_LT(difference("again.nii.gz", "o.nii.gz"), 1e-5);
}

TEST_F(EddyCommand, PutsTheReferenceAndItsFieldInPlace) {
  correct("--field=in/field");
  const std::vector<VolumeParameters> unmoved = read_parameters(folder / "o.eddy_parameters", volumes);
  correct("--field=in/field --ref_scan_no=13");
  const std::vector<VolumeParameters> moved = read_parameters(folder / "o.eddy_parameters", volumes);
  EXPECT_EQ(to_eddy(moved[13].pose), RigidParameters{});
  EXPECT_LT(norm(moved[5].pose(unmoved[13].pose({40, 50, 30})) - unmoved[5].pose({40, 50, 30})), 1e-6);
}

TEST_F(EddyCommand, GivesTheSameResultWithXReversed) {
  std::filesystem::copy(folder / "in", folder / "other");
  for (const std::string name : {"dwi.nii", "mask.nii", "field.nii"}) {
    std::string bytes = folder.read("in/" + name);
    bytes[283] ^= '\x80';  // The sign of the sform's first entry.
    const std::vector<float> samples = image("in/" + name);
    const FslImage mirrored(folder.write("other/" + name, bytes));
    std::vector<float> copy = samples;
    FslWriter(folder / "other" / Path(name).stem(), {.is_compressed = false}, mirrored.header(), mirrored.volumes())
        .append(copy);
    ASSERT_EQ(image("other/" + name)[16], samples[0]);
  }
  correct("--field=in/field");
  succeed("FSLOUTPUTTYPE=NIFTI2_PAIR " + eddy("--backend=cpu --field=other/field --out=p.nii.gz", "other"));
  EXPECT_EQ(folder.read("p.nii.gz.eddy_parameters"), folder.read("o.eddy_parameters"));
  std::vector<float> reversed = image("p.hdr");
  FslImage(folder / "p.img").reorient(reversed);
  EXPECT_TRUE(reversed == image("o.nii.gz"));
}

TEST_F(EddyCommand, WarnsWhenTheFieldHasTheWrongSign) {
  succeed(
      "twinvox phantom dwi -o both --size 17,20,16 --voxel 10 --shells 1000 --directions 6 --both-polarities --field "
      "25");
  folder.write("wrong.txt", "0 -1 0 0.05\n0 1 0 0.05\n");
  const std::string command = eddy("--backend=cpu --out=o --field=both/field", "both");
  EXPECT_THAT(succeed(command).err, testing::Not(HasSubstr("Check that the signs")));
  EXPECT_THAT(succeed(command + " --acqp=wrong.txt").err, HasSubstr("Check that the signs in wrong.txt"));
}

TEST_F(EddyCommand, RefusesByNameAndLeavesNothing) {
  for (const std::string option : {"--covfunc=old", "--hypar", "--history"}) {
    expect_refusal(option, option + " is not implemented");
  }
  expect_refusal("--mporder", "--mporder needs a value");
  expect_refusal("--topup=t --field=f", "--topup or --field, not both");
  expect_refusal("--fwhm=8,4,0", "3 values for 2 iterations");
  expect_refusal("--ref_scan_no=15", "volumes 0 to 14");
  expect_refusal("--init=in/truth.eddy_parameters --flm=linear", "raise --flm");
  expect_refusal("--memory=100K", "too little host memory");
  expect_refusal("--imain=in/mask", "in/mask.nii has 1 volume");
  folder.write("in/b", "1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000 1000");
  folder.write("in/g", "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1\n0 1 2 3 4 5 6 7 8 9 8 7 6 5 4\n3 2 1 0 1 2 3 4 5 6 7 8 9 0 1");
  expect_refusal("--bvals=in/b --bvecs=in/g", "in/b lists no b=0 volume");
  folder.write("in/empty.nii", folder.read("in/mask.nii").substr(0, 352) + std::string(4 * voxels, '\0'));
  expect_refusal("--mask=in/empty", "the mask in/empty.nii is empty");
  write_image(folder / "in/small.nii", {{.size = {17, 20, 15}}, noise(int64_t{17} * 20 * 15)});
  expect_refusal("--mask=in/small", "in/small.nii is not on the grid of in/dwi.nii: it has 17 x 20 x 15");
  EXPECT_THAT(run("FSLOUTPUTTYPE=ANALYZE " + eddy("--out=o")).err, HasSubstr("FSLOUTPUTTYPE is 'ANALYZE'"));

  // A worker finds this one.
  folder.write("in/nan.nii", folder.read("in/dwi.nii").replace(4000, 4, "\xff\xff\xff\x7f"));
  const Outcome outcome = run(with("") + eddy("--imain=in/nan --out=o"));
  EXPECT_EQ(outcome.code, 2);
  EXPECT_THAT(outcome.err, HasSubstr("in/nan.nii holds NaN"));
}

TEST_F(EddyCommand, FinishesOnTheCpuWhereverTheGpuFails) {
  const std::string options = "--repol --init=in/truth.eddy_parameters ";
  correct(options);
  // Without a search, each unit corrects the series once.
  for (const auto& [fault, done] :
       {std::pair{"kernel_fault@0:0", 1}, {"abort@0:1", 2}, {"kill@0:2", 3}, {"hardware_fault@0:3", 4}}) {
    succeed(with(fault) + eddy(options + "--out=f --report=r.json"));
    const nlohmann::json last = json_in("r.json")["pieces"].back();
    EXPECT_EQ(last["backend"], "cpu");
    EXPECT_EQ(json_in("r.json")["fallbacks"].size(), 1);
    EXPECT_GE(last["first"], done);
    EXPECT_TRUE(folder.read("f.nii.gz") == folder.read("o.nii.gz")) << fault;
  }
}

TEST_F(EddyCommand, ResumesToTheSameBits) {
  const std::string options = "--repol --init=in/truth.eddy_parameters ";
  correct(options);
  const std::string command = eddy(options + "--out=f --report=r.json --resume");
  EXPECT_EQ(run(with("kernel_fault@0:2") + command + " --backend=cuda").code, 3);
  EXPECT_FALSE(std::filesystem::exists(folder / "f.nii.gz"));
  succeed(command + " --backend=cpu");
  EXPECT_EQ(json_in("r.json")["pieces"][0]["backend"], "checkpoint");
  EXPECT_EQ(json_in("r.json")["pieces"][0]["count"], 3);
  EXPECT_TRUE(folder.read("f.nii.gz") == folder.read("o.nii.gz"));
}

TEST_F(EddyCommand, VerifyNoticesAWrongGpu) {
  const std::string command = "twinvox verify -- " + eddy("--repol --out=o");
  const Outcome wrong = run(with("wrong@0:0") + command);
  EXPECT_EQ(wrong.code, 1);
  EXPECT_THAT(wrong.out, AllOf(HasSubstr("FAIL o.nii.gz"), HasSubstr("FAIL o.eddy_parameters")));
  EXPECT_THAT(succeed(with("") + command).out, HasSubstr("PASS o.eddy_outlier_map"));
}

TEST_F(EddyCommand, VerifiesOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  succeed("twinvox verify -- " + eddy("--repol --field=in/field --cnr_maps --nthr=4 --out=o --report=r.json"));
  EXPECT_EQ(json_in("r.json")["backend"], "cuda");
  EXPECT_TRUE(json_in("r.json")["fallbacks"].empty());
}

/// Ten volumes in both polarities, with every flaw.
class EddyFullModel : public EddyCommand {
 protected:
  void SetUp() override {
    succeed(
        "FSLOUTPUTTYPE=NIFTI twinvox phantom dwi -o in --size 17,20,16 --voxel 10 --shells 1000 --directions 4 "
        "--both-polarities --dropouts 0.04 --field 10 --motion 4 --within 2 --field-change 2");
  }

  const std::string model =
      "--repol --field=in/field --mporder=3 --slspec=in/slspec.txt --s2v_niter=2 "
      "--estimate_move_by_susceptibility --mbs_niter=2 ";
};

TEST_F(EddyFullModel, WritesItsFilesAndReproducesItselfFromThem) {
  for (const std::string options :
       {"--resamp=lsr --with_outliers --html=o.html ", "--ref_scan_no=5 --dfields --cnr_maps "}) {
    correct(model + options + "--dont_mask_output");
    correct(model + options +
            "--dont_mask_output --init=o.eddy_parameters --init_s2v=o.eddy_movement_over_time "
            "--init_mbs=o.eddy_mbs_first_order_fields "
            "--niter=0 --s2v_niter=0 --mbs_niter=0 --dont_peas --dont_sep_offs_move --out=again");
    const bool restores = options.starts_with("--resamp");
    EXPECT_EQ(volumes_of("o"), restores ? 5 : 10);
    succeed("twinvox compare again.eddy_movement_over_time o.eddy_movement_over_time --tolerance 1e-6");
    EXPECT_LT(difference("again.nii.gz", "o.nii.gz"), 2e-3);  // Outliers are predicted anew.
  }
  EXPECT_EQ(volumes_of("o.eddy_with_outliers"), 5);
  EXPECT_EQ(volumes_of("o.eddy_mbs_first_order_fields"), 2);
  EXPECT_EQ(table("o.eddy_rotated_bvecs_for_SLR").at(2).size(), 5);
  EXPECT_EQ(table("o.eddy_movement_over_time").size(), 10 * 8);
}

TEST_F(EddyFullModel, HonoursEveryOption) {
  folder.write("ragged", "0 8 15\n2 10\n4 12\n6 14\n1 9\n3 11\n5 13\n7\n");
  std::set<std::string> results;
  for (const char* option :
       {"", "--mporder=7", "--slspec=ragged", "--s2v_niter=1", "--s2v_lambda=10,1", "--s2v_fwhm=15",
        "--s2v_interp=trilinear", "--init_s2v=in/truth.eddy_movement_over_time", "--mbs_niter=1", "--mbs_lambda=1",
        "--mbs_ksp=30mm", "--init_mbs=in/truth.eddy_mbs_first_order_fields", "--resamp=lsr",
        "--resamp=lsr --lsr_lambda=1"}) {
    correct(model + "--niter=0 --init=in/truth.eddy_parameters " + option);
    EXPECT_TRUE(results.insert(folder.read("o.nii.gz")).second) << option;
  }
}

TEST_F(EddyFullModel, TakesTheOrderOfSlicesInAnyForm) {
  folder.write("timing.json", R"({"SliceTiming": [0, 4, 1, 5, 2, 6, 3, 7, 0, 4, 1, 5, 2, 6, 3, 7]})");
  folder.write("order", "0 2 4 6 1 3 5 7");
  std::set<std::string> results;
  for (const std::string timing : {"--slspec=in/slspec.txt", "--json=timing.json", "--mb=2 --slorder=order"}) {
    correct("--niter=0 --mporder=2 --s2v_niter=1 " + timing);
    results.insert(folder.read("o.eddy_movement_over_time"));
  }
  EXPECT_EQ(results.size(), 1);
}

TEST_F(EddyFullModel, RefusesWhatCannotWork) {
  expect_refusal("--mporder=3 --mb=2", "give --slspec, --json or --slorder");
  expect_refusal(model + "--mporder=8", "a volume has 8 excitations; give at most 7");
  expect_refusal(model + "--s2v_fwhm=4,2,0", "set --s2v_niter=3");
  expect_refusal("--init_s2v=in/truth.eddy_movement_over_time", "--init_s2v needs --mporder");
  expect_refusal(model + "--init_s2v=in/truth.eddy_parameters", "has 10 rows for 10 volumes of 8 excitations");
  folder.write("across", "0 0 1 0.05\n0 0 -1 0.05\n");
  expect_refusal(model + "--acqp=across", "across encodes phase along the third axis");
  expect_refusal("--estimate_move_by_susceptibility", "give --topup or --field");
  expect_refusal("--init_mbs=in/field", "--init_mbs needs --estimate_move_by_susceptibility");
  expect_refusal(model + "--init_mbs=in/field", "in/field.nii does not have 2 volumes");
  expect_refusal(model + "--mbs_ksp=1cm", "--mbs_ksp: '1cm'");
  folder.write("same", "1 1 1 1 1 1 1 1 1 1");
  expect_refusal("--resamp=lsr --index=same", "none is opposite to volume 0");
  folder.write("uneven", "1 1 1 1 1 2 2 1 2 2");
  expect_refusal("--resamp=lsr --index=uneven", "no partner for volume 2 (b=1000)");
}

TEST_F(EddyFullModel, SurvivesAFailedGpuAtAnyStageAndResumes) {
  const std::string options = model + "--niter=1 --init=in/truth.eddy_parameters ";
  correct(options);
  const auto expect_same_bits = [&] {
    for (const std::string suffix : {".nii.gz", ".eddy_movement_over_time", ".eddy_mbs_first_order_fields.nii.gz"}) {
      EXPECT_TRUE(folder.read("f" + suffix) == folder.read("o" + suffix)) << suffix;
    }
  };
  for (const char* fault : {"kernel_fault@0:2", "abort@0:6", "kernel_fault@0:9"}) {
    succeed(with(fault) + eddy(options + "--out=f --report=r.json"));
    EXPECT_EQ(json_in("r.json")["fallbacks"].size(), 1) << fault;
    expect_same_bits();
  }
  const std::string command = eddy(options + "--out=f --report=r.json --resume");
  EXPECT_EQ(run(with("kernel_fault@0:5") + command + " --backend=cuda").code, 3);
  succeed(command + " --backend=cpu");
  EXPECT_EQ(json_in("r.json")["pieces"][0]["count"], 5);
  expect_same_bits();
  EXPECT_THAT(run(with("wrong@0:0") + "twinvox verify -- " + eddy(options + "--out=v")).out,
              HasSubstr("FAIL v.eddy_parameters"));
}

TEST_F(EddyFullModel, VerifiesOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  for (const char* resampling : {"jac", "lsr"}) {
    succeed("twinvox verify -- " + eddy(model + "--nthr=4 --out=o --report=r.json --resamp=" + resampling));
    EXPECT_EQ(json_in("r.json")["backend"], "cuda");
    EXPECT_TRUE(json_in("r.json")["fallbacks"].empty());
  }
}

TEST_F(EddyCommand, ReproducesFslFromItsParameters) {
  TWINVOX_NEEDS_SHARED_DATA();
  const Path set = std::filesystem::absolute(shared_data()) / "dwi/prisma-mb3-appa";
  succeed("FSLOUTPUTTYPE=NIFTI " +
          eddy("--niter=0 --dont_peas --dont_sep_offs_move --out=o --topup=" + (set / "fsl/topup").string() +
                   " --init=" + (set / "fsl/eddy_topup.eddy_parameters").string(),
               set));
  const std::vector<float> mask = read_image(set / "mask.nii.gz").samples, ours = image("o.nii");
  const std::vector<float> theirs = read_image(set / "fsl/eddy_topup_volumes_0_7_14.nii.gz").samples;
  for (const size_t k : {0, 1, 2}) {
    std::vector<float> found, expected;
    for (size_t at = 0; at < mask.size(); ++at) {
      found.push_back(mask[at] * ours[7 * k * mask.size() + at]);
      expected.push_back(mask[at] * theirs[k * mask.size() + at]);
    }
    EXPECT_LT(relative_l2(found, expected), 0.005);
  }
  for (const auto& [suffix, tolerance] :
       {std::pair{"rotated_bvecs", "1e-5"}, {"movement_rms", "1e-3"}, {"restricted_movement_rms", "1e-2"}}) {
    succeed("twinvox compare " + (set / "fsl/eddy_topup.eddy_").string() + suffix + " o.eddy_" + suffix +
            " --tolerance " + tolerance);
  }
}

}  // namespace
}  // namespace twinvox::test

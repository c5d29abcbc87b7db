#include <fmt/format.h>

#include "io/file/table.h"
#include "io/image/image_writer.h"
#include "io/transform/transform_files.h"
#include "registration/resample/samples.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Drawn exactly on any grid, so that no interpolation of ours enters the truth.
class DrawnHeads : protected InFolder {
 protected:
  DrawnHeads() { write_image(folder / "f.mha", head_on(fixed_grid, {})); }

  /// What the fixed image has at x, this has at `pose` x. Blobs of soft edges lie in an egg.
  static Image head_on(const Grid& grid, const Affine& pose, bool has_other_contrast = false) {
    const Affine to_head = inverse(pose) * index_to_world(grid);
    Image image{grid, noise(grid.samples(), static_cast<unsigned>(grid.size[0]))};
    for (int64_t at = 0; at < grid.samples(); ++at) {
      const Int3 voxel = voxel_at(at, as_int3(grid.size));
      const Vec3 p = to_head(to_vector({voxel.x, voxel.y, voxel.z}));
      const auto within = [](double radius, const Vec3& v) { return 1 / (1 + std::exp((norm(v) - radius) / 1.5)); };
      const double egg = within(60, {p.x, p.y / 1.25, p.z / 0.9}), first = within(20, p - Vec3{22, -25, 5}),
                   second = within(14, p - Vec3{-25, 10, 20}), third = within(9, {p.x + 5, (p.y - 25) / 3, p.z + 22});
      const double value = has_other_contrast ? 0.8 * egg - 0.6 * first + 0.2 * second - 0.3 * third
                                              : 0.3 * egg + 0.7 * first - 0.2 * second + 0.4 * third;
      image.samples[at] = static_cast<float>(1000 * value) + 20 * image.samples[at];
    }
    return image;
  }

  /// Three volumes, each posed otherwise, as s.nii.
  void write_series() const {
    const ImageWriter writer(folder / "s.nii", fixed_grid, {.frames = 3, .frame_seconds = 2.5});
    writer.reserve();
    for (int n = 0; n < 3; ++n)
      writer.write_stored(n * fixed_grid.samples(),
                          std::as_bytes(std::span<const float>(head_on(fixed_grid, pose_of(n)).samples)));
    writer.finish();
  }
  static Affine pose_of(int volume) { return {rotation_from_vector({0.05 * volume, 0, 0.1}), {3.0 * volume, -4, 2}}; }

  /// The largest, over some points of the head, in voxels of the fixed image.
  double error_of(const std::string& name, const Affine& truth,
                  const std::vector<Vec3>& points = {{50, 0, 0}, {-30, 50, 0}, {-20, -40, 30}, {0, 0, -45}}) const {
    const Affine found = read_transform(folder / name, {});
    double largest = 0;
    for (const Vec3& point : points)
      largest = std::max(largest, norm(found(point) - truth(point)) / fixed_grid.spacing.x);
    return largest;
  }

  const Grid fixed_grid = centred_grid({34, 40, 32}, {4.5, 4.5, 4.5});
  /// Thick slices in another order, of a wider field.
  const Grid other_grid = centred_grid({52, 50, 33}, {4, 4, 6}, {{{0, 0, 1}, {-1, 0, 0}, {0, 1, 0}}});
  const Affine far_pose{rotation_from_vector(radians(30) / 3 * Vec3{2, -1, 2}), {-24, 30, 11}};
  const std::string pair = "twinvox register --fixed f.mha --moving m.nii ";
};

class RegisterCommand : public OnBackend, protected DrawnHeads {
 protected:
  Outcome compute(const std::string& command) const {
    Outcome outcome = succeed(command + " --report r.json --backend " + GetParam());
    EXPECT_EQ(json_in("r.json")["backend"], GetParam());
    return outcome;
  }
};
TWINVOX_ON_BOTH_BACKENDS(RegisterCommand);

TEST_P(RegisterCommand, FindsAFarPoseAcrossContrastsAndGrids) {
  write_image(folder / "m.nii", head_on(other_grid, far_pose, true));
  const Outcome outcome = compute(pair + "-o out.nii.gz --flirt out.mat --parameters p.tsv --preview p.png");
  EXPECT_LT(error_of("out.tfm", far_pose), 0.2);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("Shift (39|40)\\.... mm .*turn (29|30)\\.... degrees"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
  EXPECT_NEAR(read_table(folder / "p.tsv").rows.at(0).at(2), 30, 0.15);
  EXPECT_EQ(require_image(folder / "p.png").components, 3);
  EXPECT_LT(relative_l2(read_image(folder / "out.nii.gz").samples, head_on(fixed_grid, {}, true).samples), 0.07);

  for (const std::string transform : {"out.tfm", "out.mat"}) {
    compute("twinvox resample -i m.nii --like f.mha -o again.mha -t " + transform);
    EXPECT_LT(difference("again.mha", "out.nii.gz"), 1e-5);
    compute("twinvox resample -i f.mha --like m.nii -o back.mha --invert -t " + transform);
    EXPECT_LT(relative_l2(read_image(folder / "back.mha").samples, head_on(other_grid, far_pose).samples), 0.11);
  }
  compute(pair + "-o twice.tfm --threads 3");
  EXPECT_EQ(folder.read("twice.tfm"), folder.read("out.tfm"));
}

TEST_P(RegisterCommand, FindsAnAffineTransformWithEachMetric) {
  const Affine truth{far_pose.matrix * Mat3{{{1.1, 0.05, 0}, {0, 0.92, 0.03}, {0, 0, 1.04}}}, {8, -6, 5}};
  write_image(folder / "m.nii", head_on(other_grid, truth));
  for (const std::string metric : {"mi", "correlation", "squares"}) {
    EXPECT_THAT(compute(pair + "--model affine -o t.txt --metric " + metric).err, HasSubstr("scale (x 1."));
    EXPECT_LT(error_of("t.txt", truth), 0.1) << metric;
  }
}

TEST_P(RegisterCommand, LeavesOutPaddingNanAndWhatIsMasked) {
  // A narrow field of view with gaps, in which one half shows the head in another place.
  const Grid narrow = centred_grid({36, 36, 24}, {4, 4, 4});
  Image moving = head_on(narrow, pose_of(2)), mask{centred_grid({2, 1, 1}, {200, 400, 400}), {0, 7}};
  const Image decoy = head_on(narrow, pose_of(0));
  const auto spoil = [&](bool has_decoy) {
    for (int64_t at = 0; at < narrow.samples(); ++at) {
      const Int3 voxel = voxel_at(at, {36, 36, 24});
      if (has_decoy && voxel.x < 16) moving.samples[at] = decoy.samples[at];
      if (at % 37 == 5) moving.samples[at] = NAN;
      if (std::hypot(voxel.x - 17.5, voxel.y - 17.5) > 16) moving.samples[at] = -3024;
    }
    const ImageWriter writer(folder / "m.nii", narrow);
    writer.reserve();
    writer.write_stored(0, std::as_bytes(std::span(moving.samples)));
    writer.finish();
  };
  spoil(false);
  const Outcome outcome = compute(pair + "-o out.mha --metric squares");
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("-3024 in m.nii as padding"), HasSubstr("NaN")));
  EXPECT_LT(error_of("out.tfm", pose_of(2)), 0.1);

  spoil(true);
  const auto error_in_sound_half = [&] {
    return error_of("out.tfm", pose_of(2), {{50, 0, 0}, {10, 50, 0}, {10, -40, 30}, {10, 0, -40}});
  };
  write_image(folder / "mask.nrrd", mask);
  compute(pair + "-o out.tfm --metric squares");
  EXPECT_GT(error_in_sound_half(), 0.5);
  compute(pair + "-o out.tfm --metric squares --moving-mask mask.nrrd");
  EXPECT_LT(error_in_sound_half(), 0.2);
}

TEST_P(RegisterCommand, RegistersASeriesVolumeByVolume) {
  write_series();
  compute("twinvox register -f f.mha -m s.nii -o out.nii --search 0");
  for (int n = 0; n < 3; ++n) EXPECT_LT(error_of(fmt::format("out_000{}.tfm", n), pose_of(n)), 0.03);
  for (const std::string name : {"again.nii", "again.mhd", "again.nrrd"}) {
    compute("twinvox resample -i s.nii -t out.tfm -o " + name);
    succeed("twinvox compare --tolerance 1e-6 out.nii " + name);
  }
  EXPECT_EQ(require_image(folder / "again.nii").frame_seconds, 2.5);
}

TEST_P(RegisterCommand, NearestNeighboursKeepLabelsExactly) {
  const Grid grid = centred_grid({3, 1, 1}, {2, 2, 2});
  write_image(folder / "fine.mha", {centred_grid({8, 1, 1}, {1, 1, 1}), noise(8)});
  const auto check = [&]<typename Label>(PixelType type, const std::vector<Label>& labels, const std::string& output) {
    const ImageWriter writer(folder / "labels.nii", grid, {type});
    writer.reserve();
    writer.write_stored(0, std::as_bytes(std::span(labels)));
    writer.finish();
    compute("twinvox resample -i labels.nii --like fine.mha --interpolation nearest --fill 9 -o " + output);
    const std::vector<Label> expected{9, labels[0], labels[0], labels[1], labels[1], labels[2], labels[2], 9};
    EXPECT_EQ(require_image(folder / output).type, type);
    EXPECT_THAT(folder.read(output),
                testing::EndsWith(std::string(reinterpret_cast<const char*>(expected.data()), 8 * sizeof(Label))));
  };
  check(PixelType::uint8, std::vector<uint8_t>{1, 255, 0}, "out.nrrd");
  check(PixelType::int16, std::vector<int16_t>{-1, -32768, 3071}, "out.mha");
  check(PixelType::uint32, std::vector<uint32_t>{614454277, 0x7FA00001, 0xFFFFFFFF}, "out.nii");
  check(PixelType::int64, std::vector<int64_t>{16777217, -5, 1}, "out.mha");
  EXPECT_THAT(compute("twinvox resample -i labels.nii --like fine.mha --interpolation nearest -o out.tif").err,
              HasSubstr("has values of 16777216 or more"));
}

TEST_P(RegisterCommand, AlignsANoisyHalfFanReconstructionWithTheDrawnPhantom) {
  succeed("twinvox geometry -n 120 --sdd 1500 --proj_iso_x -120 -o g.xml");
  compute(
      "twinvox phantom projections -g g.xml --size 80,100 --spacing 4 --phantomscale 100 --offset 0.1,-0.05,0.08 "
      "--poisson 10000 -o p.mha");
  compute("twinvox fdk -p . -r '^p.mha$' -g g.xml --size 64 --spacing 4 -o m.nii");
  compute("twinvox phantom volume --phantomscale 100 --size 90 --spacing 2.25 -o f.mha");
  compute(pair + "-o out.tfm");
  EXPECT_LT(error_of("out.tfm", shift_by({10, -5, 8})) * 4.5 / 4, 0.2);
}

class RegisterRuns : public testing::Test, protected DrawnHeads {};

TEST_F(RegisterRuns, StartsWhereItIsTold) {
  Grid distant = fixed_grid;
  distant.origin.z += 900;
  const Affine truth{rotation_from_vector({0.3, 2.2, 0}), {5, 0, 905}};
  write_image(folder / "m.nii", head_on(distant, truth));
  const Outcome apart = run(pair + "-o t.tfm");
  EXPECT_EQ(apart.code, 2);
  EXPECT_THAT(apart.err, testing::AllOf(HasSubstr("no overlap"), HasSubstr("--initial centres")));
  succeed(pair + "-o t.tfm --initial centres --search 180 --backend cpu");
  EXPECT_LT(error_of("t.tfm", truth), 0.04);
  folder.write("near.tfm", itk_transform_text(truth * pose_of(1), {}));
  succeed(pair + "-o t.tfm --initial near.tfm --search 0 --backend cpu");
  EXPECT_LT(error_of("t.tfm", truth), 0.04);
}

TEST_F(RegisterRuns, CentresTheWholeImagesWhateverTheirMasks) {
  Grid distant = fixed_grid, box = centred_grid({1, 1, 1}, {45, 45, 45});
  distant.origin.z += 900;
  const Affine truth = shift_by({0, 0, 900});
  write_image(folder / "m.nii", head_on(distant, truth));
  box.origin = {30, -40, 10};
  write_image(folder / "mask.mha", {box, {1}});
  succeed(pair + "-o t.tfm --fixed-mask mask.mha --initial centres --search 0 --metric squares --backend cpu");
  EXPECT_LT(error_of("t.tfm", truth), 0.002);
}

TEST_F(RegisterRuns, AMaskOnOneImageIsAsGoodAsOnBoth) {
  // It holds only a small part of the range of values.
  Grid box = centred_grid({1, 1, 1}, {54, 54, 54});
  box.origin = {-24, -12, 12};
  write_image(folder / "mask.mha", {box, {1}});
  const std::string command = "twinvox register -f f.mha -m f.mha --search 0 --backend cpu ";
  succeed(command + "-o both.tfm --fixed-mask mask.mha --moving-mask mask.mha");
  for (const std::string side : {"fixed", "moving"}) {
    const std::string masked = fmt::format("{}-o t.tfm --{}-mask mask.mha", command, side);
    succeed(masked);
    EXPECT_LT(error_of("t.tfm", read_transform(folder / "both.tfm", {})), 0.005) << side;
    succeed(masked + " --metric squares");
    EXPECT_LT(error_of("t.tfm", {}), 0.002) << side;
  }
}

TEST_F(RegisterRuns, DoesNotGuessBetweenOneTransformAndASeries) {
  write_series();
  const auto expect_refusal = [&](const std::string& command, const std::string& cause) {
    const Outcome outcome = run(command + " -o out.nii --backend cpu");
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  };
  for (int n = 0; n < 3; ++n) folder.write(fmt::format("t_000{}.tfm", n), itk_transform_text(pose_of(n), {}));
  expect_refusal("twinvox resample -i f.mha -t t.tfm", "no t.tfm, but there is t_0000.tfm");
  expect_refusal("twinvox register -f f.mha -m s.nii --initial t.tfm", "no t.tfm, but there is t_0000.tfm");
  folder.write("t.tfm", itk_transform_text({}, {}));
  expect_refusal("twinvox resample -i s.nii -t t.tfm", "both t.tfm and t_0000.tfm");
  succeed("twinvox resample -i f.mha -t t.tfm -o out.nii --backend cpu");
}

TEST_F(RegisterRuns, ResamplesNamedPaddingAsTheFill) {
  Image moving = head_on(fixed_grid, {});
  std::fill_n(moving.samples.begin(), 3 * fixed_grid.size[0] * fixed_grid.size[1], -900.0F);
  write_image(folder / "m.nii", moving);
  succeed(pair + "-o out.mha --moving-padding -900 --search 0 --backend cpu");
  EXPECT_GT(std::ranges::min(read_image(folder / "out.mha").samples), -100);
}

TEST_F(RegisterRuns, WarnsOfWhatHasNotConverged) {
  write_image(folder / "m.nii", head_on(fixed_grid, far_pose));
  EXPECT_THAT(succeed(pair + "-o t.tfm --search 0 --iterations 1 --quiet --backend cpu").err,
              HasSubstr("has not converged"));
  write_image(folder / "m.nii", {fixed_grid, noise(fixed_grid.samples(), 9)});
  EXPECT_THAT(succeed(pair + "-o t.tfm --backend cpu").err, HasSubstr("hardly resemble"));
}

TEST_F(RegisterRuns, RefusesBadInputByNameAndLeavesNothing) {
  write_image(folder / "m.nii", head_on(fixed_grid, {}));
  write_image(folder / "flat.mha", {fixed_grid, std::vector<float>(fixed_grid.samples())});
  write_image(folder / "slice.mha", {centred_grid({9, 9, 1}, {1, 1, 1}), noise(81)});
  folder.write("singular.mat", "1 0 0 0\n2 0 0 0\n0 0 1 0\n0 0 0 1\n");
  folder.write("away.tfm", itk_transform_text(shift_by({500, 0, 0}), {}));
  const std::vector<std::string> before = folder.names();
  const std::vector<std::pair<std::string, std::string>> cases{
      {pair + "--moving flat.mha", "flat.mha is constant"},
      {pair + "--fixed flat.mha --fixed-padding 0", "only NaN, infinite or padding"},
      {pair + "--fixed slice.mha", "at least 4"},
      {pair + "--fixed-mask flat.mha", "mask flat.mha is empty"},
      {pair + "--initial singular.mat", "is singular"},
      {pair + "--initial away.tfm", "no overlap"},
      {pair + "--transform t.h5", ".tfm or .txt"},
      {pair + "--flirt out.tfm", "two outputs"},
      {"twinvox resample -i m.nii -t away.tfm", "no overlap"},
      {"twinvox resample -i m.nii --like f.mha -t singular.mat --invert", "is singular"},
      {"twinvox resample -i m.nii --invert", "needs a --transform"}};
  for (const auto& [command, cause] : cases) {
    const Outcome outcome = run(command + " -o out.mha --backend cpu");
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_EQ(folder.names(), before);
}

TEST_F(RegisterRuns, SurvivesAFailingOrSmallGpuAndResumes) {
  write_series();
  const std::string command = "twinvox register -f f.mha -m s.nii --search 0 --report r.json -o ";
  succeed(command + "expected.nii --backend cpu");
  const auto places = [&] {
    EXPECT_EQ(folder.read("out.nii"), folder.read("expected.nii"));
    EXPECT_EQ(folder.read("out_0000.tfm"), folder.read("expected_0000.tfm"));
    const nlohmann::json report = json_in("r.json");
    std::vector<std::string> backends;
    for (const auto& piece : report["pieces"]) backends.push_back(piece["backend"]);
    backends.erase(std::unique(backends.begin(), backends.end()), backends.end());
    return backends;
  };
  // A volume takes two matchers and a resampler.
  succeed(with("abort@0:4") + command + "out.nii");
  EXPECT_THAT(places(), testing::ElementsAre("cuda", "cpu"));
  EXPECT_THAT(succeed(with("") + "TWINVOX_TEST_FREE_MEMORY=1M " + command + "out.nii").err,
              HasSubstr("too little memory"));
  EXPECT_THAT(places(), testing::ElementsAre("cpu"));
  EXPECT_EQ(run(with("kill@0:7") + command + "out.nii --resume --backend cuda").code, 3);
  succeed(command + "out.nii --resume --backend cpu");
  EXPECT_THAT(places(), testing::ElementsAre("checkpoint", "cpu"));

  succeed(with("kill@0:1") + "twinvox resample -i s.nii -t expected.tfm -o again.nii");
  EXPECT_LT(difference("again.nii", "expected.nii"), 1e-6);
}

TEST_F(RegisterRuns, VerifyNoticesATwentiethOfAVoxel) {
  write_image(folder / "m.nii", head_on(fixed_grid, pose_of(1)));
  const std::string command = "twinvox verify -- " + pair + "--search 0 -o t.tfm";
  EXPECT_EQ(run(with("wrong@0:0") + command).code, 1);
  EXPECT_FALSE(std::filesystem::exists(folder / "t.tfm"));
  succeed(with("") + command);
  EXPECT_THAT(run(with("wrong@0:0") + "twinvox devices --self-test").out,
              testing::AllOf(HasSubstr("FAIL  register: slopes"), HasSubstr("FAIL  resample: spline")));
}

TEST_F(RegisterRuns, AgreeWithTheCpuOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  write_image(folder / "m.nii", head_on(other_grid, far_pose, true));
  for (const std::string model : {"rigid", "affine"})
    succeed("twinvox verify -- " + pair + "-o out.mha --model " + model);
}

}  // namespace
}  // namespace twinvox::test

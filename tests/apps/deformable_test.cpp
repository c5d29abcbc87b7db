#include <fmt/format.h>

#include <set>

#include "core/affine.h"
#include "io/image/image_stack.h"
#include "numerics/conversions.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;

/// Drawn exactly, so that no interpolation of ours enters the truth.
class BentBodies : protected InFolder {
 protected:
  enum class Look { plain, other_contrast, cone_beam };

  /// From the fixed image to the moving one: a turn, a shift, and bends of up to 8 mm.
  static Vec3 truth(const Vec3& p) {
    const Vec3 bend{6 * std::sin(p.y / 35), 5 * std::cos(p.z / 30 + p.x / 50), 8 * std::exp(-dot(p, p) / 2500)};
    return rotation_from_vector({0.05, -0.1, 0.08}) * (p + bend) + Vec3{5, -4, 3};
  }

  void draw(const std::string& name, const Grid& grid, bool is_fixed, Look look = Look::plain) const {
    Image image{grid, noise(grid.samples(), is_fixed ? 1 : 2)};
    for (int64_t at = 0; at < grid.samples(); ++at) {
      const Vec3 own = position_of(grid, at), p = is_fixed ? truth(own) : own;
      const double body = 1 / (1 + std::exp((norm({p.x / 1.2, p.y, p.z}) - 55) / 1.5));
      const double texture = std::tanh(
          2 * (std::sin(p.x / 5 + p.y / 11) * std::sin(p.y / 6 - p.z / 13) + std::sin(p.z / 4.5 + p.x / 17) / 2));
      double value =
          body * (look == Look::other_contrast ? 900 - 500 * texture - 200 * texture * texture : 1000 + 400 * texture);
      if (look == Look::cone_beam) value = 100 + value * (0.7 + own.x / 300);
      image.samples[at] = static_cast<float>(value) + 30 * image.samples[at];
      if (look == Look::cone_beam && (std::hypot(own.x, own.y) > 50 || std::abs(own.z) > 42)) image.samples[at] = 0;
    }
    write_image(folder / name, image);
  }

  static Vec3 position_of(const Grid& grid, int64_t at) {
    const Int3 voxel = voxel_at(at, as_int3(grid.size));
    return grid.position(to_vector({voxel.x, voxel.y, voxel.z}));
  }

  std::vector<Vec3> moved_by(const std::string& warp) const {
    const int64_t voxels = fixed_grid.samples();
    std::vector<float> shifts(3 * voxels);
    read_all_pixels(require_image(folder / warp), shifts);
    return transformed<Vec3>(counted, [&](int64_t at) {
      return position_of(fixed_grid, at) + Vec3{shifts[at], shifts[at + voxels], shifts[at + 2 * voxels]};
    });
  }
  /// The mean, in voxels.
  static double distance(const std::vector<Vec3>& some, const std::vector<Vec3>& others) {
    double sum = 0;
    for (size_t at = 0; at < some.size(); ++at) sum += norm(some[at] - others[at]) / 3.5;
    return sum / static_cast<double>(some.size());
  }
  double error_of(const std::string& warp) const {
    return distance(moved_by(warp),
                    transformed<Vec3>(counted, [&](int64_t at) { return truth(position_of(fixed_grid, at)); }));
  }

  const Grid fixed_grid = centred_grid({42, 38, 36}, {3.5, 3.5, 3.5});
  const Grid moving_grid = centred_grid({42, 50, 36}, {3.4, 3.4, 4}, {{{0, -1, 0}, {1, 0, 0}, {0, 0, -1}}});
  const std::vector<int64_t> counted =
      indices_where(fixed_grid.samples(), [this](int64_t at) { return norm(position_of(fixed_grid, at)) < 40; });
  const std::string command = "twinvox register --model deformable -f f.mha -m m.mha --search 0 --report r.json ";
};

class DeformableCommand : public OnBackend, protected BentBodies {};
TWINVOX_ON_BOTH_BACKENDS(DeformableCommand);

TEST_P(DeformableCommand, FindsABendInEachKindOfImageAndRepeatsExactly) {
  draw("m.mha", moving_grid, false);
  for (const Look look : {Look::plain, Look::cone_beam, Look::other_contrast}) {
    draw("f.mha", fixed_grid, true, look);
    const std::string said = succeed(command + "-o out.nii --backend " + GetParam()).err;
    const nlohmann::json report = json_in("r.json");
    EXPECT_EQ(report["backend"], GetParam());
    EXPECT_THAT(report["warnings"], testing::IsEmpty());
    EXPECT_THAT(said, HasSubstr(look == Look::other_contrast ? "by self-similarity" : "by local correlation"));
    EXPECT_EQ(said.find("field of view of 100 mm") != std::string::npos, look == Look::cone_beam) << said;
    EXPECT_LT(error_of("out_warp.nii"), look == Look::other_contrast ? 0.3 : 0.15) << said;
    succeed(command + "-o again.nii --threads 1 --backend " + GetParam());
    EXPECT_TRUE(folder.read("again_warp.nii") == folder.read("out_warp.nii"));
  }
}

class DeformableRuns : public testing::Test, protected BentBodies {
 protected:
  DeformableRuns() {
    draw("f.mha", fixed_grid, true);
    draw("m.mha", moving_grid, false);
  }
};

TEST_F(DeformableRuns, SurvivesAFailingOrSmallGpuAndResumes) {
  const auto outputs = [](const std::string& name) {
    return fmt::format("-o {0}.nii --inverse-warp {0}_back.mha --jacobian {0}_volume.nii.gz --preview {0}.png ", name);
  };
  succeed(command + outputs("expected") + "--backend cpu");
  const auto places = [&] {
    for (const std::string ending : {".nii", "_warp.nii", "_back.mha", "_volume.nii.gz", ".png"}) {
      EXPECT_TRUE(folder.read("out" + ending) == folder.read("expected" + ending)) << ending;
      std::filesystem::remove(folder / ("out" + ending));
    }
    const nlohmann::json report = json_in("r.json");
    std::string backends;
    for (const auto& piece : report["pieces"])
      backends += piece["backend"].get<std::string>() + std::string(piece["count"].get<size_t>(), ';');
    return backends;
  };
  succeed(with("") + command + outputs("out"));
  EXPECT_EQ(places(), "cuda;cuda;cuda;");
  succeed(with("abort@0:5") + command + outputs("out"));
  EXPECT_EQ(places(), "cuda;cpu;cpu;");
  EXPECT_THAT(succeed(with("") + "TWINVOX_TEST_FREE_MEMORY=1M " + command + outputs("out")).err,
              HasSubstr("too little memory"));
  EXPECT_EQ(places(), "cpu;cpu;cpu;");
  // The calls are two matchers, a download for each level, and four for the outputs.
  std::set<std::string> resumed;
  for (int call = 5; !resumed.contains("checkpoint;;cpu;"); call += 4) {
    ASSERT_EQ(run(with(fmt::format("kill@0:{}", call)) + command + outputs("out") + "--resume --backend cuda").code, 3);
    succeed(command + outputs("out") + "--resume --backend cpu");
    resumed.insert(places());
  }
  EXPECT_THAT(resumed, testing::Contains("checkpoint;cpu;cpu;"));
}

TEST_F(DeformableRuns, VerifyNoticesAWrongDeformation) {
  const std::string verify = "twinvox verify -- " + command + "-o out.nrrd --inverse-warp back.nrrd";
  EXPECT_THAT(run(with("wrong@0:4") + verify).out, HasSubstr("FAIL"));
  EXPECT_FALSE(std::filesystem::exists(folder / "out_warp.nrrd"));
  succeed(with("") + verify);
  EXPECT_THAT(run(with("wrong@0:0") + "twinvox devices --self-test").out,
              HasSubstr("FAIL  register: local correlation"));
}

TEST_F(DeformableRuns, RefusesWhatDoesNotApplyByName) {
  const std::vector<std::string> before = folder.names();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"-o out.tfm", "out.tfm cannot hold a deformation"},
      {"-o out.nii --flirt out.mat", "--flirt cannot hold a deformation"},
      {"-o out.nii --warp warp.tif", "cannot hold a displacement field"},
      {"-o out.nii --jacobian out_warp.nii", "two outputs"},
      {"-o out.nii --smoothness 0", "--smoothness"},
      {"-o out.nii --memory 8M", "too little host memory"},
      {"-o out.nii --model affine --warp warp.nii", "--warp needs --model deformable"},
      {"-o out.nii --model rigid --smoothness 2", "--smoothness needs --model deformable"}};
  for (const auto& [options, cause] : cases) {
    const Outcome outcome = run("twinvox register --model deformable -f f.mha -m m.mha --backend cpu " + options);
    EXPECT_EQ(outcome.code, 2) << options;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_EQ(folder.names(), before);
}

TEST_F(DeformableRuns, AgreeWithTheCpuOnARealGpu) {
  TWINVOX_NEEDS_GPU();
  for (const Look look : {Look::cone_beam, Look::other_contrast}) {
    draw("f.mha", fixed_grid, true, look);
    succeed("twinvox verify -- " + command + "-o gpu.nii --inverse-warp back.nii --jacobian volume.nii");
    succeed(command + "-o cpu.nii --backend cpu");
    EXPECT_LT(distance(moved_by("gpu_warp.nii"), moved_by("cpu_warp.nii")), 0.05);
  }
}

}  // namespace
}  // namespace twinvox::test

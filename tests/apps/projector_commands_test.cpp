#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class ProjectorCommands : public Supervised {
 protected:
  /// Its rays are 16 mm apart at the axis.
  void SetUp() override {
    succeed("twinvox geometry -n 12 --sid 1000 --sdd 1500 -o g.xml");
    succeed("twinvox phantom projections -g g.xml --phantomscale 80 --size 12 --spacing 24 -o p.mha --backend cpu");
  }

  const std::string scan = " -p . -r '^p.mha$' -g g.xml ";
  const std::string fine = scan + "--size 30 --spacing 6 ", matched = scan + "--size 12 --spacing 15 ";
};

TEST_F(ProjectorCommands, SolversChooseFootprintsOnlyForFineVoxels) {
  for (const std::string solver : {"twinvox sart -n 1 --backend cpu", "twinvox cg -n 2 --backend cpu"}) {
    EXPECT_THAT(succeed(solver + fine + "-o chosen.mha").err, HasSubstr("Projector: Footprint"));
    for (const char* named : {"--fp Footprint", "--bp Footprint"}) {
      EXPECT_THAT(succeed(solver + fine + named + " -o named.mha").err, Not(HasSubstr("finer")));
      EXPECT_TRUE(folder.read("named.mha") == folder.read("chosen.mha"));
    }
    EXPECT_THAT(succeed(solver + fine + "--fp Joseph -o named.mha").err, HasSubstr("holes"));
    EXPECT_GT(difference("named.mha", "chosen.mha"), 0.05);

    EXPECT_THAT(succeed(solver + matched + "-o chosen.mha").err, Not(HasSubstr("finer")));
    EXPECT_THAT(succeed(solver + matched + "--fp Joseph -o named.mha").err, Not(HasSubstr("finer")));
    EXPECT_TRUE(folder.read("named.mha") == folder.read("chosen.mha"));
  }
  const Outcome refused = run("twinvox cg" + fine + "--fp Footprint --superiorclipimage p.mha -o v.mha");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("Footprint takes no clip images"));
}

TEST_F(ProjectorCommands, ProjectKeepsJosephAndStreamsThroughASmallGpu) {
  succeed("twinvox phantom volume --phantomscale 80 --size 30 --spacing 6 -o volume.mha --backend cpu");
  const std::string project = "twinvox project -i volume.mha -g g.xml --size 12 --spacing 24 ";
  EXPECT_THAT(succeed(project + "--backend cpu -o default.mha").err, Not(HasSubstr("finer")));
  for (const char* name : {"Footprint", "Joseph"}) {
    succeed(project + "--backend cpu -o e.mha --fp " + name);
    EXPECT_EQ(folder.read("e.mha") == folder.read("default.mha"), std::string_view(name) == "Joseph");
    succeed(with("") + project + "--backend cuda --gpu-memory 80K -o v.mha --fp " + name);
    EXPECT_LT(difference("v.mha", "e.mha"), 1e-5);
  }
}

TEST_F(ProjectorCommands, CgGivesOneVolumeHoweverMuchOfItAGpuHolds) {
  for (const std::string name : {"Footprint", "Joseph"}) {
    const std::string cg = "twinvox cg -n 3 --fp " + name + fine;
    succeed(cg + "--backend cpu -o e.mha");
    for (const char* memory : {"1G", "80K"}) {
      succeed(with("") + cg + "--backend cuda -o v.mha --gpu-memory " + memory);
      EXPECT_LT(difference("v.mha", "e.mha"), 1e-5) << name << memory;
    }
  }
}

TEST_F(ProjectorCommands, ACheckpointOfJosephsPairIsNotContinuedWithFootprints) {
  const std::string cg = "twinvox cg -n 40" + fine + "-o v.mha --resume ";
  const std::string checkpoint = "v.mha.checkpoint/checkpoint.json";
  EXPECT_EQ(run(with("kernel_fault@0:8") + cg + "--backend cuda --gpu-memory 400K").code, 3);
  nlohmann::json stored = json_in(checkpoint);
  ASSERT_EQ(stored["settings"].erase("fp"), 1);  // As a release that always took Joseph's pair would have left it.
  folder.write(checkpoint, stored.dump());
  EXPECT_THAT(succeed(cg + "--backend cpu").err, HasSubstr("--fp has changed"));
}

}  // namespace
}  // namespace twinvox::test

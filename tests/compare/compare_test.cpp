#include <pugixml.hpp>

#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Compare : public testing::Test, protected InFolder {
 protected:
  void SetUp() override {
    Image image{{.size = {4, 5, 5}}, std::vector<float>(100, 2)};
    image.samples[0] = 0;
    write_image(folder / "a.mha", image);
    write_image(folder / "a.nii.gz", image);
    image.samples[(3 * 5 + 2) * 4 + 1] = 2.5;
    write_image(folder / "b.mha", image);
  }

  nlohmann::json result_of(const std::string& arguments, int code) const {
    const Outcome outcome = run("twinvox compare --json " + arguments);
    EXPECT_EQ(outcome.code, code) << arguments << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }
};

TEST_F(Compare, MeasuresTheDifferenceAndSaysWhere) {
  const auto result = result_of("a.mha b.mha --picture d.png", 1);
  EXPECT_DOUBLE_EQ(result["relative_l2"], 0.5 / std::sqrt(99 * 4));
  EXPECT_DOUBLE_EQ(result["psnr"], 20 * std::log10(2 / 0.05));
  EXPECT_EQ(result["max_absolute"], 0.5);
  EXPECT_THAT(result["max_absolute_at"], ElementsAre(1, 2, 3));
  EXPECT_EQ(std::ranges::max(read_image(folder / "d.png").samples), 255);
  EXPECT_EQ(result_of("a.mha a.nii.gz --tolerance 0", 0)["relative_l2"], 0);
}

TEST_F(Compare, HoldsEachLimitThatIsGiven) {
  for (const char* limits : {"--tolerance 0.03", "--max-abs 0.5", "--min-psnr 32"})
    result_of(std::string("a.mha b.mha ") + limits, 0);
  for (const char* limits : {"--tolerance 0.02", "--max-abs 0.4", "--min-psnr 33", "--tolerance 1 --max-abs 0.4"})
    result_of(std::string("a.mha b.mha ") + limits, 1);
}

TEST_F(Compare, LooksOnlyInsideAMask) {
  Image mask{{.size = {4, 5, 5}}, std::vector<float>(100)};
  write_image(folder / "empty.mha", mask);
  mask.samples[7] = 1;
  write_image(folder / "mask.mha", mask);
  EXPECT_EQ(result_of("a.mha b.mha --mask mask.mha", 0)["compared"], 1);
  EXPECT_THAT(run("twinvox compare a.mha b.mha --mask empty.mha").err, HasSubstr("is empty"));
}

TEST_F(Compare, FailsOnAnotherGrid) {
  Image image = read_image(folder / "a.mha");
  image.grid.origin.y = 0.5;
  write_image(folder / "moved.mha", image);
  image.grid.size = {5, 4, 5};
  write_image(folder / "turned.mha", image);
  EXPECT_THAT(result_of("a.mha moved.mha", 1)["failures"][0], HasSubstr("origin"));
  result_of("a.mha moved.mha --ignore-grid", 0);
  EXPECT_THAT(result_of("a.mha turned.mha --ignore-grid", 1)["failures"][0], HasSubstr("sizes differ"));
}

TEST_F(Compare, TakesTablesAndNeverPassesANanUnasked) {
  folder.write("a.txt", "title\n1 2\n3 nan\n");
  folder.write("b.csv", "1,2\r\n3.5,NaN\r\n");
  folder.write("c.txt", "1 2\n3 4\n");
  EXPECT_THAT(result_of("a.txt b.csv --allow-nan --max-abs 0.5", 0)["max_absolute_at"], ElementsAre(1, 0));
  EXPECT_THAT(result_of("a.txt a.txt", 1)["non_finite"], ElementsAre(1, 1));
  result_of("a.txt c.txt --allow-nan", 1);
  folder.write("mean1.txt", "mean,1\n1,2,3\n");
  folder.write("mean9.txt", "mean,9\n1,2,3\n");
  result_of("mean1.txt mean9.txt", 1);
  EXPECT_EQ(run("twinvox compare a.txt c.txt --junit c.txt").code, 2);
  for (const char* files : {"a.txt a.mha", "a.mha", "a.mha missing.mha"})
    EXPECT_EQ(run(std::string("twinvox compare ") + files).code, 2);
}

TEST_F(Compare, KeepsNamesAsTextInJunit) {
  std::filesystem::copy(folder / "b.mha", folder / "<b>&\".mha");
  EXPECT_EQ(run("twinvox compare a.mha '<b>&\".mha' --junit j.xml").code, 1);
  pugi::xml_document junit;
  ASSERT_TRUE(junit.load_file((folder / "j.xml").c_str()));
  const pugi::xml_node suite = junit.child("testsuites").child("testsuite");
  EXPECT_EQ(suite.attribute("failures").as_int(), 1);
  EXPECT_STREQ(suite.child("testcase").attribute("name").value(), "<b>&\".mha");
}

class Verify : public Supervised {};

TEST_F(Verify, WritesTheOutputsIfTheBackendsAgree) {
  EXPECT_THAT(succeed(with("") + "twinvox verify --junit j.xml -- " + reconstruction).out, HasSubstr("speed-up"));
  EXPECT_LE(difference("v.mha", "expected.mha"), 1e-5);
  EXPECT_THAT(folder.read("j.xml"), HasSubstr("tests=\"1\" failures=\"0\""));
  EXPECT_THAT(folder.names(), ElementsAre("expected.mha", "g.xml", "j.xml", "p.mha", "r.json", "v.mha"));
}

TEST_F(Verify, FailsIfTheyDiffer) {
  const Outcome outcome = run(with("wrong@0:0") + "twinvox verify --json --keep both -- " + reconstruction);
  EXPECT_EQ(outcome.code, 1);
  EXPECT_NEAR(nlohmann::json::parse(outcome.out)["outputs"][0]["relative_l2"], 0.01, 1e-4);
  EXPECT_FALSE(std::filesystem::exists(folder / "v.mha"));
  EXPECT_NEAR(difference("both/cuda/v.mha", "both/cpu/v.mha"), 0.01, 1e-4);
}

TEST_F(Verify, FailsUnlessTheGpuDidAllOfIt) {
  for (const std::string& variables : {with("kill@0:8"), std::string("TWINVOX_PLUGIN_PATH=nowhere ")}) {
    EXPECT_EQ(run(variables + "twinvox verify --junit j.xml -- " + reconstruction).code, 3);
    EXPECT_THAT(folder.read("j.xml"), HasSubstr("failures=\"1\""));
  }
  for (const char* taken : {"g.xml", "v.mha"})
    EXPECT_EQ(run(with("") + "twinvox verify --junit " + taken + " -- " + reconstruction).code, 2);
  EXPECT_EQ(run("twinvox verify -- geometry -n 3 -o x.xml").code, 2);
}

}  // namespace
}  // namespace twinvox::test

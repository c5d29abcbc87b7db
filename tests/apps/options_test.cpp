#include "tests/support/program.h"

namespace twinvox::test {
namespace {

class OptionTables : public testing::Test, protected InFolder {};

TEST_F(OptionTables, CheckAValueOnlyWhereItCounts) {
  const std::string volume = "twinvox phantom volume --backend=cpu ";
  succeed(volume + "-o a.mha --size 4 --dimension x");
  succeed(volume + "-o b.mha --size x --spacing 0 --like a.mha");
  EXPECT_EQ(folder.read("b.mha"), folder.read("a.mha"));
  EXPECT_THAT(run(volume + "-o c.mha --dimension x").err, testing::HasSubstr("--dimension: 'x' is not a number"));

  const std::string eddy = "twinvox eddy --imain=absent --mask=m --acqp=a --index=i --bvecs=v --bvals=b --out=o ";
  for (const auto& [bad, cause] : {std::pair{"--s2v_niter=x", " --mporder=2 --slspec=s"},
                                   {"--mbs_lambda=x", " --estimate_move_by_susceptibility --field=f"},
                                   {"--lsr_lambda=x", " --resamp=lsr"}}) {
    EXPECT_THAT(run(eddy + bad).err, testing::HasSubstr("absent"));
    EXPECT_THAT(run(eddy + bad + cause).err, testing::HasSubstr("'x' is not a number"));
  }
  EXPECT_THAT(run(eddy + "--nthr=x --threads=1").err, testing::HasSubstr("absent"));
  EXPECT_THAT(run(eddy + "--nthr=x").err, testing::HasSubstr("--nthr: 'x' is not a number"));
}

TEST_F(OptionTables, ShowTheDefaultsWhateverIsGiven) {
  const std::string help = succeed("twinvox sart --help").out;
  EXPECT_THAT(help, testing::HasSubstr("Iterations (default 5)"));
  EXPECT_EQ(succeed("twinvox sart -n 7 --lambda x --help").out, help);
}

}  // namespace
}  // namespace twinvox::test

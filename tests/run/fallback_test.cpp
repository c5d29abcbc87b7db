#include <fmt/format.h>

#include <set>

#include "operation/plugins.h"
#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Fallback : public Supervised {};

TEST_F(Fallback, AHealthyGpuDoesItAll) {
  for (const char* options : {"", "--backend cuda", "--backend cuda:0", "--hardware cuda", "--unsupervised"}) {
    const auto report = survive(with(""), options);
    EXPECT_EQ(report["backend"], "cuda");
    EXPECT_EQ(slices_on(report, "cuda"), 32);
    EXPECT_THAT(fallbacks_of(report), IsEmpty());
  }
  EXPECT_EQ(survive(with("abort@0:open"), "--hardware cpu")["fallbacks"].size(), 0);
}

TEST_F(Fallback, AFailureAtAnyCallEndsInTheCpusResult) {
  for (const std::string what : {"kernel_fault", "kill"}) {
    std::set<int> kept;
    for (int call = 0; call < backend_calls; ++call) {
      const auto report = survive(with(fmt::format("{}@0:{}", what, call)));
      EXPECT_THAT(fallbacks_of(report), ElementsAre(what == "kill" ? "crash>cpu" : "kernel_fault>cpu")) << call;
      EXPECT_EQ(report["fallbacks"][0]["stage"], what == "kill" ? "computing" : fmt::format("call {}", call));
      kept.insert(slices_on(report, "cuda"));
    }
    EXPECT_GE(*kept.rbegin(), 16) << "finished slabs must be kept";
    EXPECT_THAT(fallbacks_of(survive(with(fmt::format("{}@0:{}", what, backend_calls)))), IsEmpty())
        << "a call was left out";
  }
}

TEST_F(Fallback, EveryKindOfFailureEndsInTheCpusResult) {
  const std::vector<std::pair<std::string, std::string>> cases{{"bad_driver@0:open", "bad_driver"},
                                                               {"device_busy@0:open", "device_busy"},
                                                               {"out_of_memory@0:open", "out_of_memory"},
                                                               {"wrong_architecture@0:open", "wrong_architecture"},
                                                               {"wrong@0:check", "wrong_answer"},
                                                               {"hang@0:check", "hang"},
                                                               {"watchdog@0:8", "watchdog"},
                                                               {"hardware_fault@0:8", "hardware_fault"},
                                                               {"abort@0:8", "crash"},
                                                               {"exit@0:8", "crash"},
                                                               {"hang@0:8", "hang"},
                                                               {"stop@0:8", "hang"}};
  for (const auto& [fault, kind] : cases) {
    const std::string timeout = kind == "hang" ? "--gpu-timeout 1" : "";
    EXPECT_THAT(fallbacks_of(survive(with(fault), timeout)), ElementsAre(kind + ">cpu")) << fault;
    const std::string earlier = folder.read("v.mha");
    const Outcome demanded = run(with(fault) + reconstruction + " --backend cuda " + timeout);
    EXPECT_EQ(demanded.code, 3) << fault;
    EXPECT_THAT(demanded.err, HasSubstr("stage: "));
    EXPECT_EQ(folder.read("v.mha"), earlier);
    EXPECT_THAT(folder.names(), ElementsAre("expected.mha", "g.xml", "p.mha", "r.json", "v.mha"));
  }
}

TEST_F(Fallback, TheFourierMethodKeepsItsFinishedSlabs) {
  succeed("twinvox geometry -n 36 --arc 180 --sid 1000 --sdd 0 -o g.xml");
  succeed(fdk + " --method fourier --backend cpu -o expected.mha");
  const auto report = survive(with("kill@0:12"), "--method fourier");
  EXPECT_THAT(fallbacks_of(report), ElementsAre("crash>cpu"));
  EXPECT_GT(slices_on(report, "cuda"), 0);
}

TEST_F(Fallback, OtherCommandsSurviveToo) {
  for (const std::string command :
       {"twinvox weight -p . -r '^p.mha$' -g g.xml", "twinvox phantom volume --size 32 --spacing 8 --noise 0.1",
        "twinvox phantom projections -g g.xml --size 32 --spacing 12 --poisson 1000"}) {
    succeed(command + " -o a.mha --backend cpu");
    succeed(with("kill@0:3") + command + " -o b.mha --resume --report r.json");
    EXPECT_EQ(folder.read("a.mha"), folder.read("b.mha"));
    EXPECT_GT(slices_on(json_in("r.json"), "cuda"), 0);
    EXPECT_GT(slices_on(json_in("r.json"), "cpu"), 0);
  }
}

TEST_F(Fallback, TooLittleMemoryMeansSmallerPiecesThenAnotherGpuThenTheCpu) {
  for (const std::string& variables : {with("") + "TWINVOX_TEST_FREE_MEMORY=512K",
                                       with("") + "TWINVOX_TEST_REAL_MEMORY=128K", with("out_of_memory@0:8")}) {
    const auto report = survive(variables, "--backend cuda");
    EXPECT_THAT(fallbacks_of(report), ElementsAre("out_of_memory>smaller_pieces")) << variables;
  }
  EXPECT_THAT(fallbacks_of(survive(with("") + "TWINVOX_TEST_DEVICES=2 TWINVOX_TEST_REAL_MEMORY=1K")),
              ElementsAre("out_of_memory>smaller_pieces", "out_of_memory>other_gpu", "out_of_memory>smaller_pieces",
                          "out_of_memory>cpu"));
  EXPECT_THAT(fallbacks_of(survive(with(""), "--gpu-memory 512K")), IsEmpty());
  EXPECT_THAT(fallbacks_of(survive(with(""), "--gpu-memory 1K")), ElementsAre("out_of_memory>cpu"));
}

TEST_F(Fallback, TheFastestUsableCardIsChosen) {
  const std::string three = " TWINVOX_TEST_DEVICES=3";
  EXPECT_EQ(survive(with("") + three)["device"], "cuda:2 pretend");
  const auto report = survive(with("device_busy@2:open kernel_fault@1:8") + three);
  EXPECT_THAT(fallbacks_of(report), ElementsAre("device_busy>other_gpu", "kernel_fault>other_gpu"));
  EXPECT_EQ(report["device"], "cuda:0 pretend");
  EXPECT_EQ(run(with("device_busy@1:open") + three + " " + reconstruction + " --backend cuda:1").code, 3);
  EXPECT_THAT(run(with("") + reconstruction + " --backend cuda:5").err, HasSubstr("there is no cuda:5"));
}

TEST_F(Fallback, CardsShareAJobAndTakeOverFromEachOther) {
  for (const char* backend : {"--backend cuda:0,1", "--backend cuda:all"}) {
    // Each is stopped by a fault before it could do the job alone.
    const Outcome both_fail =
        run(with("kill@0:5 kill@1:5") + "TWINVOX_TEST_DEVICES=2 " + reconstruction + " " + backend);
    EXPECT_EQ(both_fail.code, 3);
    // The first hangs with a share in hand, which the second must finish.
    const auto report = survive(with("hang@1:1") + "TWINVOX_TEST_DEVICES=2", std::string(backend) + " --gpu-timeout 1");
    EXPECT_THAT(fallbacks_of(report), Each("hang>other_gpu"));
    for (const auto& piece : report["pieces"]) EXPECT_EQ(piece["device"], "cuda:0 pretend");
  }
  EXPECT_EQ(slices_on(survive(with(""), "--backend cuda:0,0"), "cuda"), 32);
}

TEST_F(Fallback, ABrokenPluginGivesWayToTheNext) {
  folder.write("plugins/libtwinvox-cuda99.so", "not a library");
  std::filesystem::copy(test_module("libpretend-gpu.so"), folder / "plugins/libtwinvox-cuda12.so");
  const std::string libraries = " LD_LIBRARY_PATH=" + module_folder().parent_path().string();
  EXPECT_THAT(fallbacks_of(survive("TWINVOX_PLUGIN_PATH=plugins" + libraries)), ElementsAre("bad_plugin>other_plugin"));
  EXPECT_THAT(fallbacks_of(survive("TWINVOX_PLUGIN_PATH=nowhere")), ElementsAre("no_plugin>cpu"));
}

class FakeDriver : public Supervised {
 protected:
  void SetUp() override {
    if (find_plugins().empty()) GTEST_SKIP() << "built without CUDA";
    make_scan();
  }

  void expect_survived(const std::string& variables, const std::string& kind, const std::string& cause) {
    const std::string all = "TWINVOX_PLUGIN_PATH=" + find_plugins().front().string() + " " + variables + " ";
    const std::string timeout = kind == "hang" ? " --gpu-timeout 1" : "";
    const auto report = survive(all, timeout);
    EXPECT_THAT(fallbacks_of(report), ElementsAre(kind + ">cpu"));
    EXPECT_THAT(report["fallbacks"][0]["cause"], HasSubstr(cause));
    EXPECT_EQ(report["fallbacks"][0]["stage"], "starting the driver");
    EXPECT_EQ(run(all + reconstruction + " --backend cuda" + timeout).code, 3);
    EXPECT_EQ(nlohmann::json::parse(succeed(all + "twinvox devices --json" + timeout).out)["problem"]["kind"], kind);
  }

  static std::string driver(const std::string& behaviour) {
    return "LD_LIBRARY_PATH=" + test_module("driver").string() + " TWINVOX_TEST_DRIVER=" + behaviour;
  }
};

TEST_F(FakeDriver, ThatAborts) { expect_survived(driver("abort"), "crash", "fake driver: giving up"); }
TEST_F(FakeDriver, ThatSegfaults) { expect_survived(driver("segfault"), "crash", "signal 11"); }
TEST_F(FakeDriver, ThatExitsWithZero) { expect_survived(driver("exit"), "crash", "status 0"); }
TEST_F(FakeDriver, ThatHangs) { expect_survived(driver("hang"), "hang", "no progress"); }
TEST_F(FakeDriver, ThatIsTooOld) { expect_survived(driver("old"), "old_driver", "supports CUDA 11.4"); }
TEST_F(FakeDriver, ThatIsAStub) { expect_survived(driver("stub"), "stub_driver", "driver/libcuda.so.1"); }

TEST_F(FakeDriver, ThatIsTruncated) {
  folder.write("cut/libcuda.so.1", File::open_to_read(test_module("driver/libcuda.so.1")).read_start(3000));
  expect_survived("LD_LIBRARY_PATH=cut", "crash", "signal");
}

class Devices : public Supervised {};

TEST_F(Devices, SaysWhichCardsAreUsableAndWhyNot) {
  const std::string cards = with("abort@0:open wrong@1:check") + "TWINVOX_TEST_DEVICES=3 twinvox devices";
  const auto inventory = nlohmann::json::parse(succeed(cards + " --json").out);
  EXPECT_GE(inventory["cpu"]["threads"], 1);
  EXPECT_EQ(inventory["gpus"][0]["problem"]["stage"], "creating a context");
  EXPECT_EQ(inventory["gpus"][1]["known_answer"], "failed");
  EXPECT_EQ(inventory["gpus"][2]["usable"], true);
  EXPECT_THAT(succeed(cards).out, HasSubstr("usable: no: the GPU worker died of signal 6"));
}

TEST_F(Devices, SelfTestFailsOnAWrongAnswerOrWithoutAGpu) {
  EXPECT_THAT(succeed(with("") + "twinvox devices --self-test").out, HasSubstr("ok    phantom volume"));
  const Outcome wrong = run(with("wrong@0:0") + "twinvox devices --self-test");
  EXPECT_EQ(wrong.code, 1);
  EXPECT_THAT(wrong.out, HasSubstr("FAIL  fdk"));
  EXPECT_EQ(run("TWINVOX_PLUGIN_PATH=nowhere twinvox devices --self-test").code, 3);
}

}  // namespace
}  // namespace twinvox::test

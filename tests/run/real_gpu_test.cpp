// Failures provoked on a real card. Some take all of its memory for a moment.

#include <dlfcn.h>

#include <csignal>

#include "core/text.h"
#include "operation/plugins.h"
#include "tests/support/backends.h"
#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

class RealGpu : public Supervised {
 protected:
  void SetUp() override {
    TWINVOX_NEEDS_GPU();
    make_scan();
  }
  void TearDown() override {
    if (!IsSkipped()) leave_free(-1);
  }

  static std::string provoking(const std::string& faults) { return with(faults, "libprovoked-gpu.so"); }

  /// This process takes the rest of the card's memory.
  static void leave_free(int64_t bytes) {
    static void* module = dlopen(test_module("libprovoked-gpu.so").c_str(), RTLD_NOW);
    ASSERT_TRUE(reinterpret_cast<bool (*)(int64_t)>(dlsym(module, "twinvox_test_hold_memory"))(bytes));
  }
};

TEST_F(RealGpu, DoesItAllAloneOrAsTwoWorkers) {
  for (const char* backend : {"--backend cuda", "--backend cuda:0,0", "--backend cuda:all", "--unsupervised"}) {
    const auto report = survive("", backend);
    EXPECT_EQ(slices_on(report, "cuda"), 32);
    EXPECT_THAT(fallbacks_of(report), IsEmpty());
  }
  succeed("twinvox devices --self-test");
  succeed("twinvox verify -- " + reconstruction);
}

TEST_F(RealGpu, StreamsTheSolversThroughTooLittleMemoryAloneOrAsPartners) {
  succeed("twinvox geometry -n 90 --sdd 1500 --in_angle 1 -o orbit.xml");
  succeed("twinvox phantom projections -g orbit.xml --size 128 --spacing 3.2 -o views.mha");
  for (const std::string method : {"cg -n 3", "sart -n 1 --nprojpersubset 30 --fp Footprint"}) {
    const std::string command = "twinvox " + method + " -p . -r views.mha -g orbit.xml --size 128 --spacing 2 ";
    succeed(command + "--backend cuda -o whole.mha");
    for (const char* backend : {"cuda", "cuda:0,0"}) {
      succeed(command + "--gpu-memory 32M -o streamed.mha --report r.json --backend " + backend);
      EXPECT_EQ(json_in("r.json")["backend"], "cuda");
      EXPECT_THAT(fallbacks_of(json_in("r.json")), IsEmpty());
      EXPECT_LE(difference("streamed.mha", "whole.mha"), 1e-5) << method << " " << backend;
    }
  }
}

TEST_F(RealGpu, AKernelFaultIsBlamedOnItsOwnStage) {
  for (const char* fault : {"illegal_address@0:10", "trap@0:10"}) {
    const auto report = survive(provoking(fault));
    ASSERT_THAT(fallbacks_of(report), ElementsAre("kernel_fault>cpu"));
    EXPECT_EQ(report["fallbacks"][0]["stage"], "provoked");
    EXPECT_GT(slices_on(report, "cuda"), 0);
  }
}

TEST_F(RealGpu, AKilledStoppedOrSpinningWorkerIsReplaced) {
  EXPECT_THAT(fallbacks_of(survive(provoking("kill@0:10"))), ElementsAre("crash>cpu"));
  for (const char* fault : {"stop@0:10", "spin@0:10"}) {
    const auto report = survive(provoking(fault), "--gpu-timeout 2");
    EXPECT_THAT(fallbacks_of(report), ElementsAre("hang>cpu"));
    EXPECT_GT(slices_on(report, "cuda"), 0);
  }
}

TEST_F(RealGpu, ASecondWorkerTakesOverFromAKilledOne) {
  Process process(folder.path(), provoking("stop@0:2") + reconstruction + " --backend cuda:0,0");
  const int first = process.worker();
  wait_until([&] { return state_of(first) == 'T'; });
  kill(first, SIGKILL);
  wait_until([&] { return state_of(first) == 'X'; });
  const int second = process.worker();
  wait_until([&] { return state_of(second) == 'T'; });
  kill(second, SIGCONT);
  EXPECT_EQ(process.wait().code, 0);
  EXPECT_THAT(fallbacks_of(json_in("r.json")), ElementsAre("crash>other_gpu"));
  EXPECT_LE(difference("v.mha", "expected.mha"), 1e-5);
}

TEST_F(RealGpu, AHiddenCardMeansTheCpu) {
  for (const std::string visible : {"", "-1", "77,0"}) {
    EXPECT_THAT(fallbacks_of(survive("CUDA_VISIBLE_DEVICES=" + visible)), ElementsAre("no_device>cpu"));
  }
}

TEST_F(RealGpu, CodeThatTheCardCannotRunMeansTheCpu) {
  const auto report = survive("TWINVOX_PLUGIN_PATH=" + find_plugins().front().string() +
                              " CUDA_FORCE_PTX_JIT=1 CUDA_DISABLE_PTX_JIT=1 CUDA_CACHE_DISABLE=1");
  EXPECT_THAT(fallbacks_of(report), ElementsAre("wrong_architecture>cpu"));
}

TEST_F(RealGpu, AnotherProcessHoldsAllBut128MiB) {
  leave_free(128 * mebibyte);
  EXPECT_THAT(fallbacks_of(survive("")), Contains(StartsWith("out_of_memory>")));
}

TEST_F(RealGpu, AnotherProcessTakesTheMemoryMidRun) {
  // The first is stopped between planning and allocating, the second between two pieces.
  const std::vector<std::pair<std::string, std::string>> cases{{"stop@0:0", fdk + " --like like.mha"},
                                                               {"stop@0:1", "twinvox phantom volume --like like.mha"}};
  succeed("twinvox phantom volume --size 400 --spacing 0.5 -o like.mha --backend cpu");
  for (const auto& [fault, command] : cases) {
    succeed(command + " -o a.mha --backend cpu");
    Process process(folder.path(), provoking(fault) + command + " -o b.mha --report r.json");
    const int worker = process.worker();
    wait_until([&] { return state_of(worker) == 'T'; });
    leave_free(48 * mebibyte);
    kill(worker, SIGCONT);
    EXPECT_EQ(process.wait().code, 0);
    leave_free(-1);
    EXPECT_THAT(fallbacks_of(json_in("r.json")), ElementsAre("out_of_memory>smaller_pieces"));
    succeed("twinvox compare a.mha b.mha --tolerance 1e-5");
  }
}

}  // namespace
}  // namespace twinvox::test

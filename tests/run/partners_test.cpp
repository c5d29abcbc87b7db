#include <fmt/format.h>

#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Iterative runs on three pretended cards, whose memory is too small for the vectors.
class Partners : public Supervised {
 protected:
  void solve_on_one_card(const std::string& method = "sart -n 16 --nprojpersubset 99") {
    solver = "twinvox " + method + " -p . -r '^p.mha$' -g g.xml --size 12 --spacing 18 --overhang ignore ";
    succeed(with("") + solver + "--backend cuda:0 -o one.mha");
  }

  std::string command(const std::string& faults, const std::string& options) const {
    return with(faults) + "TWINVOX_TEST_DEVICES=3 " + solver + "-o v.mha --report r.json --gpu-memory 2M " + options;
  }

  /// The run must give the volume of one card.
  Outcome share(const std::string& faults, const std::string& options) const {
    std::filesystem::remove(folder / "v.mha");
    Outcome outcome = succeed(command(faults, options));
    EXPECT_LE(difference("v.mha", "one.mha"), 1e-5) << faults << " " << options;
    return outcome;
  }

  /// Who computed the pieces, in order and without repeats. "0+2" is two cards together.
  std::vector<std::string> places() const {
    std::vector<std::string> found;
    const nlohmann::json report = json_in("r.json");
    for (const auto& piece : report["pieces"]) {
      const std::string place = piece["backend"] == "cuda" ? cards_in(piece["device"]) : std::string(piece["backend"]);
      if (found.empty() || found.back() != place) found.push_back(place);
    }
    return found;
  }

  /// "kind@cards>action" for each fallback.
  std::vector<std::string> fallbacks() const {
    std::vector<std::string> steps;
    const nlohmann::json report = json_in("r.json");
    for (const auto& step : report["fallbacks"]) {
      steps.push_back(
          fmt::format("{}@{}>{}", std::string(step["kind"]), cards_in(step["device"]), std::string(step["action"])));
    }
    return steps;
  }

  static std::string cards_in(std::string label) {
    std::erase_if(label, [](char letter) { return letter != '+' && (letter < '0' || letter > '9'); });
    return label;
  }

  std::string solver;
};

TEST_F(Partners, ShareEachSolversProjections) {
  for (const char* method : {"sart -n 2 --nprojpersubset 12", "mbir -n 2", "cg -n 3 --fp Footprint", "cg -n 3"}) {
    solve_on_one_card(method);
    EXPECT_THAT(share("", "--backend cuda:2,0").err, HasSubstr("2 share each projection")) << method;
    EXPECT_THAT(places(), ElementsAre("2+0")) << method;
    EXPECT_THAT(fallbacks(), IsEmpty());
  }
  share("", "--backend cuda:all");
  EXPECT_EQ(json_in("r.json")["device"], "cuda:2 pretend + cuda:1 pretend + cuda:0 pretend");
  EXPECT_THAT(json_in("r.json")["peak_memory"]["gpu_bytes"].get<int>(),
              testing::AllOf(testing::Gt(0), testing::Le(512 * 1024)));
}

TEST_F(Partners, ACardThatIsNamedTwiceSharesItsMemory) {
  solve_on_one_card();
  share("", "--backend cuda:0,0");
  EXPECT_THAT(places(), ElementsAre("0+0"));
  EXPECT_THAT(json_in("r.json")["peak_memory"]["gpu_bytes"].get<int>(),
              testing::AllOf(testing::Gt(0), testing::Le(256 * 1024)));
}

TEST_F(Partners, StayIdleIfTheFirstCardHoldsTheVectors) {
  solve_on_one_card("cg -n 3 --fp Footprint");
  EXPECT_THAT(share("abort@0:0", "--backend cuda:1,0 --gpu-memory 1G").err, HasSubstr("only the first is used"));
  EXPECT_THAT(places(), ElementsAre("1"));
  EXPECT_THAT(fallbacks(), IsEmpty());
}

TEST_F(Partners, GoOnWithoutACardThatDoesNotStart) {
  solve_on_one_card();
  EXPECT_THAT(share("abort@0:open", "--backend cuda:0,1,2").err, HasSubstr("Moving to another GPU: on cuda:0"));
  EXPECT_THAT(places(), ElementsAre("1+2"));
  EXPECT_THAT(fallbacks(), ElementsAre("crash@0>other_gpu"));
  share("wrong@1:check", "--backend cuda:0,1,2");
  EXPECT_THAT(places(), ElementsAre("0+2"));
  EXPECT_THAT(fallbacks(), ElementsAre("wrong_answer@1>other_gpu"));
}

TEST_F(Partners, GoOnWithoutACardThatFails) {
  solve_on_one_card();
  share("kernel_fault@1:12", "--backend cuda:0,1,2");
  EXPECT_THAT(places(), ElementsAre("0+1+2", "0+2"));
  EXPECT_THAT(fallbacks(), ElementsAre("kernel_fault@1>other_gpu"));
  share("kernel_fault@0:12", "--backend cuda:0,1,2");
  EXPECT_THAT(places(), ElementsAre("0+1+2", "1+2"));
  EXPECT_THAT(fallbacks(), ElementsAre("kernel_fault@0>other_gpu"));
}

TEST_F(Partners, GoOnOneAtATimeAfterACrashOrAHang) {
  solve_on_one_card();
  share("hang@1:12", "--backend cuda:0,1,2 --gpu-timeout 1");
  EXPECT_THAT(places(), ElementsAre("0+1+2", "0"));
  EXPECT_THAT(fallbacks(), ElementsAre("hang@0+1+2>other_gpu"));
  share("abort@0:0", "--backend cuda:0,1");
  EXPECT_THAT(places(), ElementsAre("1"));
  EXPECT_THAT(fallbacks(), ElementsAre("crash@0+1>other_gpu", "crash@0>other_gpu"));
  EXPECT_EQ(run(command("abort@0:0 abort@1:0", "--backend cuda:0,1")).code, 3);
}

TEST_F(Partners, OneThatRunsOutOfMemoryGetsSmallerPieces) {
  solve_on_one_card();
  share("out_of_memory@1:2", "--backend cuda:0,1");
  EXPECT_THAT(places(), ElementsAre("0+1"));
  EXPECT_THAT(fallbacks(), ElementsAre("out_of_memory@1>smaller_pieces"));
}

TEST_F(Partners, OneThatIsStillAtWorkIsNoHang) {
  solve_on_one_card("cg -n 2");
  // So little memory makes many calls of one projection, and the first card has long finished its own.
  share("slow@1:0 slow@1:1 slow@1:2 slow@1:3 slow@1:4", "--backend cuda:0,1 --gpu-memory 160K --gpu-timeout 1");
  EXPECT_THAT(places(), ElementsAre("0+1"));
  EXPECT_THAT(fallbacks(), IsEmpty());
}

TEST_F(Partners, Resume) {
  solve_on_one_card();
  EXPECT_EQ(run(command("kernel_fault@0:12 kernel_fault@1:12", "--backend cuda:0,1 --resume")).code, 3);
  share("", "--backend cuda:1,2 --resume");
  EXPECT_THAT(places(), ElementsAre("checkpoint", "1+2"));
}

}  // namespace
}  // namespace twinvox::test

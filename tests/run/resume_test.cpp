#include <csignal>

#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Resume : public Supervised {
 protected:
  /// Signals a run that is stuck part-way, with some slabs in its checkpoint.
  void interrupt(int signal) const {
    Process process(folder.path(), with("hang@0:12") + reconstruction + " --resume");
    wait_until([&] { return std::filesystem::exists(folder / checkpoint); });
    const int worker = process.worker();
    kill(process.id(), signal);
    EXPECT_EQ(process.wait().code, -signal);
    wait_until([&] { return state_of(worker) == 'X' || state_of(worker) == 'Z'; });
    EXPECT_FALSE(std::filesystem::exists(folder / "v.mha"));
  }

  /// The warning with which a run declines the checkpoint.
  std::string refusal(const std::string& options = "") const {
    succeed(reconstruction + " --resume --backend cpu " + options);
    EXPECT_EQ(slices_on(json_in("r.json"), "checkpoint"), 0);
    std::filesystem::remove(folder / "v.mha");
    return json_in("r.json")["warnings"].dump();
  }

  const std::string checkpoint = "v.mha.checkpoint/checkpoint.json";
};

TEST_F(Resume, ContinuesAfterAnySignalOnEitherBackend) {
  for (const int signal : {SIGKILL, SIGTERM, SIGINT}) {
    for (const std::string backend : {"cpu", "cuda"}) {
      interrupt(signal);
      const auto report = survive(with(""), "--resume --threads 3 --backend " + backend);
      EXPECT_GT(slices_on(report, "checkpoint"), 0);
      EXPECT_EQ(report["backend"], backend);
      EXPECT_THAT(folder.names(), ElementsAre("expected.mha", "g.xml", "p.mha", "r.json", "v.mha"));
      std::filesystem::remove(folder / "v.mha");
    }
  }
}

TEST_F(Resume, NoticesChangedOptionsInputsAndDamage) {
  interrupt(SIGKILL);
  EXPECT_THAT(refusal("--hann 0.5"), HasSubstr("--hann has changed"));

  interrupt(SIGKILL);
  const auto modified = std::filesystem::last_write_time(folder / "p.mha");
  std::string pixels = folder.read("p.mha");
  pixels[pixels.size() - 2] ^= 1;
  std::filesystem::last_write_time(folder.write("p.mha", pixels), modified);
  EXPECT_THAT(refusal(), HasSubstr("p.mha has changed"));

  interrupt(SIGKILL);
  folder.write(checkpoint, "{\"format_ver");
  EXPECT_THAT(refusal(), HasSubstr("damaged"));

  interrupt(SIGKILL);
  std::filesystem::resize_file(folder / "v.mha.checkpoint/staged/v.mha", 100);
  EXPECT_THAT(refusal(), HasSubstr("incomplete"));
}

TEST_F(Resume, NoticesAChangeToTheImageThatGaveTheGrid) {
  const std::string like = fdk + " --like expected.mha --divisions 4 --resume --report r.json -o v.nii";
  EXPECT_EQ(run(with("kill@0:8") + like + " --backend cuda").code, 3);
  succeed(fdk + " --spacing 6 -o expected.mha");
  EXPECT_THAT(succeed(like).err, HasSubstr("expected.mha has changed"));
}

TEST_F(Resume, ReadsFormatVersion1AndKeepsANewerOne) {
  interrupt(SIGKILL);
  nlohmann::json stored =
      nlohmann::json::parse(R"({"format_version": 2, "version": "0.1.0", "units": 32, "finished": [[0, 8]],
      "settings": {"command": "fdk", "geometry": "g.xml", "path": ".", "regexp": "^p.mha$", "size": "30,32,28", "spacing": "7"}})");
  stored["inputs"] = json_in(checkpoint)["inputs"];
  folder.write(checkpoint, stored.dump());
  EXPECT_THAT(run(reconstruction + " --resume").err, HasSubstr("newer twinvox"));
  EXPECT_EQ(json_in(checkpoint), stored);
  stored["format_version"] = 1;
  folder.write(checkpoint, stored.dump());
  EXPECT_EQ(slices_on(survive("", "--resume --backend cpu"), "checkpoint"), 8);
}

TEST_F(Resume, CtrlCLeavesNothingBehind) {
  folder.write("v.mha", "earlier");
  Process process(folder.path(), with("stop@0:8") + reconstruction);
  const int worker = process.worker();
  wait_until([&] { return state_of(worker) == 'T'; });
  EXPECT_THAT(run(reconstruction).err, HasSubstr("another twinvox is writing"));
  kill(process.id(), SIGINT);
  EXPECT_EQ(process.wait().code, -SIGINT);
  EXPECT_EQ(state_of(worker), 'X');
  EXPECT_THAT(folder.names(), ElementsAre("expected.mha", "g.xml", "p.mha", "v.mha"));
  EXPECT_EQ(folder.read("v.mha"), "earlier");
}

TEST_F(Resume, TheNextRunClearsWhatSigkillLeft) {
  {
    const Process killed_at_the_end(folder.path(), with("stop@0:8") + reconstruction);
    const int worker = killed_at_the_end.worker();
    wait_until([&] { return state_of(worker) == 'T'; });
  }
  survive("", "--backend cpu");
  EXPECT_THAT(folder.names(), ElementsAre("expected.mha", "g.xml", "p.mha", "r.json", "v.mha"));
}

}  // namespace
}  // namespace twinvox::test

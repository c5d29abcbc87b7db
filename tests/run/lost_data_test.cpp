#include <csignal>
#include <thread>

#include "io/image/image_writer.h"
#include "run/workspace/claim.h"
#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;

class LostData : public Supervised {
 protected:
  /// The start of a command whose files behave as asked (see tests/plugins/network_disk.cpp).
  static std::string on_disk(const std::string& behaviour) {
    return "LD_PRELOAD=" + test_module("libnetwork-disk.so").string() + " TWINVOX_TEST_DISK=" + behaviour + " ";
  }

  /// Leaves a checkpoint with part of the work.
  void stop_part_way(const std::string& command, const std::string& fault) const {
    std::filesystem::remove_all(folder / "v.mha.checkpoint");
    ASSERT_EQ(run(with(fault) + command + " --resume --backend cuda").code, 3);
  }

  void change_file(const std::string& name, const std::function<void(std::string&)>& change) const {
    std::string bytes = folder.read("v.mha.checkpoint/" + name);
    change(bytes);
    folder.write("v.mha.checkpoint/" + name, bytes);
  }

  /// As the first release wrote it.
  void drop_checksums() const {
    nlohmann::json stored = json_in("v.mha.checkpoint/checkpoint.json");
    for (const char* field : {"checksums", "warnings"}) stored.erase(field);
    folder.write("v.mha.checkpoint/checkpoint.json", stored.dump());
  }

  const std::string cg = "twinvox cg -n 6 -p . -r '^p.mha$' -g g.xml --size 12 --spacing 24 -o v.mha --report r.json";
};

TEST_F(LostData, AWriteThatFailsLateKeepsTheEarlierOutputs) {
  for (const std::string name : {"v.mha", "v.nii.gz", "v.tif"}) {
    for (const std::string& start :
         {on_disk("sync=staged/v."), on_disk("close=staged/v."), on_disk("close=staged/v.") + with("")}) {
      folder.write(name, "earlier");
      folder.write("w.png", "earlier");
      const Outcome outcome = run(std::string(start).append(fdk).append(" --preview w.png -o ").append(name));
      EXPECT_EQ(outcome.code, 4) << start << name;
      EXPECT_THAT(outcome.err, HasSubstr("quota"));
      EXPECT_TRUE(folder.read(name) == "earlier" && folder.read("w.png") == "earlier") << start << name;
    }
  }
  for (const std::string call : {"sync", "close"}) {
    EXPECT_EQ(run(on_disk(call + "=.part") + "twinvox geometry -n 4 -o v.mha").code, 4);
    EXPECT_EQ(folder.read("v.mha"), "earlier");
  }
}

TEST_F(LostData, TooLittleSpaceShowsBeforeTheWork) {
  const Outcome outcome =
      run("twinvox fdk -p . -r '^p.mha$' -g g.xml --size 16384,4096,16384 --spacing 0.01 --backend cpu -o v.tif");
  EXPECT_EQ(outcome.code, 4);
  EXPECT_THAT(outcome.err,
              testing::AllOf(HasSubstr("no space"), HasSubstr("4 TiB"), testing::Not(HasSubstr("Backend"))));
}

TEST_F(LostData, ASecondRunIsRefusedWithOrWithoutLocksAndResume) {
  for (const std::string& disk : {std::string(), on_disk("nolock")}) {
    for (const std::string first : {"", " --resume"}) {
      {
        const Process stuck(folder.path(), (disk + with("stop@0:8")).append(reconstruction).append(first));
        const int worker = stuck.worker();
        wait_until([&] { return state_of(worker) == 'T'; });
        for (const std::string second : {"", " --resume"})
          EXPECT_THAT(run((disk + reconstruction).append(second)).err, HasSubstr("another twinvox is writing"))
              << first << second;
      }
      survive(disk, "--backend cpu --resume");
      EXPECT_THAT(folder.names(), testing::ElementsAre("expected.mha", "g.xml", "p.mha", "r.json", "v.mha"));
    }
  }
}

TEST_F(LostData, AClaimFromAnotherMachineLastsAsLongAsItIsTouched) {
  using namespace std::chrono_literals;
  const Path foreign = folder.write("work/.claim.elsewhere.7.1", "");
  const auto claim = [&](std::chrono::milliseconds patience) {
    return input_error_of([&] { const Claim own(folder / "work", "taken", patience); });
  };
  {
    const std::jthread holder([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(20ms))
        last_write_time(foreign, std::filesystem::file_time_type::clock::now());
    });
    EXPECT_EQ(claim(30s), "taken");
  }
  EXPECT_EQ(claim(300ms), "");
  EXPECT_FALSE(exists(foreign));
}

TEST_F(LostData, ARunThatHasLostItsClaimPublishesNothing) {
  Process suspended(folder.path(), with("stop@0:8") + reconstruction);
  const int worker = suspended.worker();
  wait_until([&] { return state_of(worker) == 'T'; });
  for (const Path& file : std::filesystem::directory_iterator(folder / ".v.mha.partial")) {
    if (Claim::owns(file)) std::filesystem::remove(file);
  }
  kill(worker, SIGCONT);
  const Outcome outcome = suspended.wait();
  EXPECT_EQ(outcome.code, 4);
  EXPECT_THAT(outcome.err, HasSubstr("taken it over"));
  EXPECT_FALSE(exists(folder / "v.mha"));
}

TEST_F(LostData, OnlyTheDamagedPartOfAVolumeIsComputedAgain) {
  stop_part_way(reconstruction, "kernel_fault@0:11");
  const nlohmann::json finished = json_in("v.mha.checkpoint/checkpoint.json")["finished"];
  int kept = 0;
  for (const auto& range : finished) kept += range[1].get<int>() - range[0].get<int>();
  ASSERT_GE(kept, 16);
  const size_t first_voxel = folder.read("expected.mha").size() - size_t{4} * 30 * 32 * 28;
  change_file("staged/v.mha", [&](std::string& bytes) { bytes[first_voxel + 3] ^= 0x40; });
  const nlohmann::json report = survive("", "--resume --backend cpu");
  EXPECT_EQ(slices_on(report, "checkpoint"), kept - 8);
  EXPECT_THAT(report["warnings"].dump(), HasSubstr("damaged"));
}

TEST_F(LostData, JoiningSlabsReadsNoProjections) {
  write_image(folder / "packed.nii.gz", read_image(folder / "p.mha"));
  const std::string packed = "twinvox fdk -p . -r packed.nii.gz -g g.xml --size 12 --spacing 24 --backend cpu -o ";
  for (const char* rest : {"whole.mha", "v.mha --slab 1/2", "v.mha --slab 2/2"}) succeed(packed + rest);
  std::filesystem::resize_file(folder / "packed.nii.gz", std::filesystem::file_size(folder / "packed.nii.gz") / 2);
  succeed(packed + "v.mha --join 2");
  EXPECT_LT(difference("v.mha", "whole.mha"), 1e-6);
}

TEST_F(LostData, ADamagedIterationStateIsNotTrusted) {
  succeed(cg + " --backend cpu");
  std::filesystem::rename(folder / "v.mha", folder / "whole.mha");
  const std::vector<std::function<void(std::string&)>> damages{
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); }, [](std::string& bytes) { bytes[3] = '\xFE'; },
      [](std::string& bytes) { bytes[4001] ^= 1; }};
  for (const auto& damage : damages) {
    stop_part_way(cg, "kernel_fault@0:7");
    change_file("scratch/iterations.record", damage);
    EXPECT_THAT(succeed(cg + " --resume --backend cpu").err, HasSubstr("starting over"));
    EXPECT_EQ(difference("v.mha", "whole.mha"), 0);
  }
}

TEST_F(LostData, AnOldCheckpointOfACorrectedResultIsNotContinued) {
  succeed("twinvox geometry -n 36 --sdd 1500 --proj_iso_x 90 --in_angle 1 -o g.xml");
  stop_part_way(reconstruction, "kernel_fault@0:11");
  drop_checksums();
  EXPECT_THAT(succeed(reconstruction + " --resume --backend cpu").err, HasSubstr("computed this input otherwise"));
}

TEST_F(LostData, AResumedRunRepeatsTheWarningsOfTheWorkThatItKeeps) {
  // Only the first of the two volumes gives cause for the warning.
  Image series = read_image(folder / "expected.mha");
  series.samples.resize(2 * series.samples.size(), 1);
  series.samples[5] = NAN;
  const ImageWriter writer(folder / "gaps.mha", series.grid, {.frames = 2});
  writer.reserve();
  writer.write_stored(0, std::as_bytes(std::span(series.samples)));
  writer.finish();
  const std::string resample = "twinvox resample -i gaps.mha -o v.mha --report r.json";
  const auto has_first_volume = [&] {
    return exists(folder / "v.mha.checkpoint/checkpoint.json") &&
           json_in("v.mha.checkpoint/checkpoint.json")["finished"][0][1] >= 28;
  };
  for (int call = 0; !has_first_volume() && !HasFatalFailure(); ++call)
    stop_part_way(resample, "kernel_fault@0:" + std::to_string(call));
  succeed(resample + " --resume --backend cpu");
  EXPECT_GE(slices_on(json_in("r.json"), "checkpoint"), 28);
  EXPECT_THAT(json_in("r.json")["warnings"].dump(), HasSubstr("NaN"));
}

}  // namespace
}  // namespace twinvox::test

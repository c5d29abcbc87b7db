#include <gmock/gmock.h>
#include <zlib.h>

#include "dwi/eddy/schedule.h"
#include "io/job/file_store.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

class Records : public testing::Test {
 protected:
  Records() { std::filesystem::create_directory(folder / "scratch"); }

  const Folder folder;
  FileStore files{Workspace(folder.path()), 0};
  MemoryStore memory;
};

TEST_F(Records, KeepEveryBitOfAnEstimate) {
  check_property(20, [&] {
    const int slice_voxels = any_integer(1, 9);
    Estimate estimate{.parameters = std::vector<VolumeParameters>(any_integer(1, 4)),
                      .relaxation = {.share = any_real(0, 1)}};
    estimate.parameters.back().eddy_hz[19] = any_real(-9, 9);
    for (int k = any_integer(0, 3); k > 0; --k) estimate.replaced_slices[{k, k + 3}] = noise(slice_voxels, k);
    for (Store* store : std::array<Store*, 2>{&files, &memory}) {
      save_estimate(*store, "estimate-1", estimate);
      const Estimate loaded = load_estimate(*store, "estimate-1").value();
      RC_ASSERT(loaded.replaced_slices == estimate.replaced_slices);
      RC_ASSERT(loaded.parameters.back().eddy_hz == estimate.parameters.back().eddy_hz);
      RC_ASSERT(loaded.relaxation.share == estimate.relaxation.share);
      store->erase("estimate-1");
      RC_ASSERT(!store->load("estimate-1").has_value());
    }
  });
}

TEST_F(Records, ThatAreDamagedOrCutShortDoNotLoad) {
  const std::vector<float> values = noise(400'000);  // Of more than one part.
  files.save_value("values", values);
  EXPECT_EQ(files.load_value<std::vector<float>>("values"), values);
  const std::string whole = folder.read("scratch/values.record");
  check_property(20, [&] {
    const int at = any_integer(0, 1) == 0 ? any_integer(0, 60) : any_integer(0, static_cast<int>(whole.size()) - 1);
    std::string damaged = whole;
    damaged[at] ^= 4;
    for (const std::string& bytes : {damaged, whole.substr(0, at)}) {
      folder.write("scratch/values.record", bytes);
      RC_ASSERT(!files.load("values").has_value());
    }
  });
}

TEST_F(Records, RefuseAnotherTypeOrLengthAndSkipWhatIsMissing) {
  memory.save_value("pair", std::vector<float>{1, 2});
  EXPECT_THAT(input_error_of([&] { memory.load_value<double>("pair"); }), testing::HasSubstr("do not fit"));
  EXPECT_THAT(input_error_of([&] { memory.load_value<float>("pair"); }), testing::HasSubstr("do not fit"));
  double later = 7;
  memory.load("pair")->get("later", later);
  EXPECT_EQ(later, 7);
}

TEST_F(Records, OfEarlierEstimatesStillOpen) {
  for (const int version : {1, 2}) {
    std::string bytes = "twinvox eddy estimate, version " + std::to_string(version) + "\n";
    const auto put = [&](auto... values) {
      (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
    };
    put(uint64_t{1}, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 4.0, 5.0, 6.0);  // A placement: its pose,
    for (int k = 0; k < 20; ++k) put(0.5 * k);                                     // and its field.
    put(0.1, 0.2, 0.3, 0.4, uint64_t{1});                                          // The hyperparameters.
    put(uint64_t{0}, uint64_t{1}, -5.0F, 1.0F, 2.0F, int32_t{1}, uint64_t{0});     // One score.
    put(uint64_t{1}, int64_t{0}, int64_t{3}, uint64_t{2}, 7.0F, 8.0F);             // One patch.
    // One excitation's pose, and the changes of the field.
    if (version == 2) put(uint64_t{1}, 1.0, 2.0, 3.0, 0.0, 0.0, 0.0, uint64_t{1}, 0.5F, uint64_t{0});
    put(static_cast<uint32_t>(crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())));

    folder.write("scratch/estimate-0", bytes);
    Estimate estimate = load_estimate(files, "estimate-0").value();
    EXPECT_EQ(estimate.parameters.at(0).pose.offset.z, 6);
    EXPECT_EQ(estimate.parameters[0].eddy_hz[19], 9.5);
    EXPECT_TRUE(estimate.hyperparameters.fitted);
    EXPECT_EQ(estimate.scores.at(0).mean, -5);
    EXPECT_EQ(estimate.replaced_slices, (ReplacedSlices{{{0, 3}, {7, 8}}}));
    EXPECT_EQ(estimate.excitation_offsets, std::vector(version - 1, RigidParameters{1, 2, 3}));
    EXPECT_EQ(estimate.field_changes.hz_per_degree, std::vector(version - 1, 0.5F));
    EXPECT_EQ(estimate.relaxation.share, 1);
  }
}

}  // namespace
}  // namespace twinvox::test

#include <gtest/gtest.h>

#include "core/text.h"
#include "ct/fdk/reconstruct.h"
#include "ct/fdk/value_sample.h"
#include "io/file/gzip_copy.h"
#include "io/image/image_writer.h"
#include "io/image/rounding.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

TEST(Outputs, CompressingEarlyAndOutOfOrderGivesTheSameFile) {
  // On tmpfs, where there is one, the pieces are large enough to go through mappings.
  const Folder folder(std::filesystem::is_directory("/dev/shm") ? "/dev/shm" : std::filesystem::temp_directory_path());
  const Image image{{.size = {517, 700, 7}}, noise(int64_t{517} * 700 * 7)};
  write_image(folder / "late.nii.gz", image);
  const ImageWriter writer(folder / "early.nii.gz", image.grid);
  writer.reserve();
  writer.write(planes_of(image.grid.size, {0, 7}), 0, image.samples);
  const std::unique_ptr<GzipCopy> packing = writer.start_packing();
  packing->start([] {
    RangeSet complete;
    complete.add({0, mebibyte + 5});
    complete.add({2 * mebibyte + 5, 8 * mebibyte});
    return complete;
  });
  writer.finish(packing.get());
  EXPECT_TRUE(folder.read("early.nii.gz") == folder.read("late.nii.gz"));
  EXPECT_EQ(read_image(folder / "early.nii.gz").samples, image.samples);
}

TEST(Outputs, ARangeIgnoresAWildVoxelAndKeepsAGrainOfMetal) {
  std::vector<float> values = noise(100'000);
  EXPECT_LT(robust_range(values, {0, 1e6}, PixelType::uint16).high, 10);
  EXPECT_EQ(robust_range(values, {0, 5}, PixelType::uint16).high, 5);
  EXPECT_LT(robust_range(values, {0, 5}, PixelType::uint8).high, 1.3);
  EXPECT_GT(robust_range({7, 7}, {7, 7}, PixelType::uint8).length(), 0);
}

TEST(Outputs, AnEstimatedRangeHoldsTheVolumeWithItsNoise) {
  const ct::Geometry geometry = ct::circular_geometry({.sid = 500, .sdd = 750}, 200, 360);
  Image views = integrals_of(beaded_body(), geometry, centred_grid({261, 21, 1}, {0.7, 0.7, 1}));
  const std::vector<float> grain = noise(views.grid.samples());
  for (size_t at = 0; at < grain.size(); ++at) views.samples[at] += 0.5F * (grain[at] - 0.5F);
  const ArraySource source(views.grid, views.samples);
  Findings findings;
  ct::Scan scan(source, {.geometry = geometry}, ct::Scan::Rows::across_axis, findings);
  const Grid grid = centred_grid({250, 9, 240}, {0.5, 0.5, 0.5});
  const ct::PlacedVolume placed(scan, {.volume = grid, .mask = true, .water = 0.02}, true, findings);
  const Box whole = planes_of(grid.size, {0, grid.size[2]});
  std::vector<float> volume = ct::reconstruct({geometry, views.grid, grid, {}, findings}, source, *host_backend());
  placed.change_values(whole, 0, volume);

  const Interval range =
      range_from_sample(ct::sample_of_values(placed, whole, source, source, {}, {}), PixelType::uint8);
  const auto [low, high] = std::ranges::minmax(volume);
  EXPECT_LT(std::ranges::count_if(volume, [&](float value) { return !range.contains(value); }), volume.size() / 2000);
  EXPECT_LT(range.length(), 1.5 * (high - low));
}

}  // namespace
}  // namespace twinvox::test

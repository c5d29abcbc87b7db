#include "io/scanner/flat_images.h"

namespace twinvox {

FlatImages::FlatImages(const RecordedScan& scan, const Grid& detector,
                       const std::function<void(std::span<float>)>& as_counts, Job& job) {
  const auto open = [&](const StoredImage& image) {
    auto& stack = job.keep<ImageStack>(std::vector{image});
    ct::Frames frames{image.path, stack.grid().size,
                      [&stack, as_counts](int64_t frame, Range rows, std::span<float> pixels) {
                        stack.read<float>(frame, rows, pixels);
                        as_counts(pixels);
                      }};
    ct::check_frames(frames, detector);
    job.add_inputs(stack.files());
    job.add_images(stack);
    return frames;
  };
  for (const std::vector<StoredImage>& images : scan.flats)
    std::ranges::transform(images, back_inserter(flats_.emplace_back()), open);
  std::ranges::transform(scan.darks, back_inserter(darks_), open);
  field_.exposures = scan.exposures.empty() ? ct::exposures_between(scan.flat_views, detector.size[2]) : scan.exposures;
  job.on_start.emplace_back([this] { ct::average_frames(flats_, darks_, field_); });
}

}  // namespace twinvox

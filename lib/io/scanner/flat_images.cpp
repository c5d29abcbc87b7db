#include "io/scanner/flat_images.h"

#include "core/error.h"
#include "core/parallel.h"

namespace twinvox {
namespace {

/// Linear between the flats that were taken before and after each view.
std::vector<Exposure> exposures_between(const std::vector<double>& flat_views, int64_t views) {
  std::vector<Exposure> exposures(views);
  const auto flats = static_cast<int>(flat_views.size());
  for (int64_t view = 0; view < views && flats > 1; ++view) {
    const auto at = static_cast<double>(view);
    const auto next = static_cast<int>(std::ranges::upper_bound(flat_views, at) - flat_views.begin());
    const int before = std::max(next - 1, 0), after = std::min(next, flats - 1);
    const double share = before == after ? 0 : (at - flat_views[before]) / (flat_views[after] - flat_views[before]);
    exposures[view] = {{before, after}, {static_cast<float>(1 - share), static_cast<float>(share)}};
  }
  return exposures;
}

/// A few rows at a time, so that the memory does not grow with the frames.
std::vector<float> mean_frame(const std::vector<const ImageStack*>& stacks, const Size3& size,
                              const std::function<void(std::span<float>)>& as_counts) {
  constexpr int64_t band_pixels = 65536;
  std::vector<float> mean(size[0] * size[1]);
  const std::vector<Range> bands = split({0, size[1]}, divide_up(band_pixels, size[0]));
  parallel_for(std::ssize(bands), [&](int64_t band) {
    std::vector<float> values(bands[band].size() * size[0]);
    const std::span sums = std::span(mean).subspan(bands[band].begin * size[0], values.size());
    int64_t frames = 0;
    for (const ImageStack* stack : stacks) {
      for (int64_t plane = 0; plane < stack->grid().size[2]; ++plane, ++frames) {
        stack->read<float>(plane, bands[band], values);
        as_counts(values);
        std::ranges::transform(sums, values, sums.begin(), std::plus());
      }
    }
    for (float& sum : sums) sum /= static_cast<float>(std::max<int64_t>(frames, 1));
  });
  return mean;
}

}  // namespace

FlatImages::FlatImages(const RecordedScan& scan, const Grid& detector, Job& job) {
  const auto open = [&](const StoredImage& image) {
    if (image.grid.size[0] != detector.size[0] || image.grid.size[1] != detector.size[1]) {
      throw InputError("{} has {} x {} pixels, and the projections {} x {}; give one of the same size, uncropped",
                       image.path.string(), image.grid.size[0], image.grid.size[1], detector.size[0], detector.size[1]);
    }
    auto& stack = job.keep<ImageStack>(std::vector{image});
    job.add_inputs(stack.files());
    job.add_images(stack);
    return &stack;
  };
  for (const std::vector<StoredImage>& images : scan.flats)
    std::ranges::transform(images, back_inserter(flats_.emplace_back()), open);
  std::ranges::transform(scan.darks, back_inserter(darks_), open);
  field_.exposures = scan.exposures.empty() ? exposures_between(scan.flat_views, detector.size[2]) : scan.exposures;
}

void FlatImages::load(const std::function<void(std::span<float>)>& as_counts) {
  const Size3& size = flats_.front().front()->grid().size;
  field_.dark = mean_frame(darks_, size, as_counts);
  for (const std::vector<const ImageStack*>& flat : flats_) {
    std::vector<float>& beam = field_.beams.emplace_back(mean_frame(flat, size, as_counts));
    double sum = 0;
    for (size_t at = 0; at < beam.size(); ++at) {
      beam[at] -= field_.dark[at];
      if (std::isfinite(beam[at])) sum += beam[at];
    }
    if (sum <= 0) {
      throw InputError("the flat image {} is no brighter than the dark level; are --flat and --dark swapped?",
                       flat.front()->images().front().path.string());
    }
    const double least = 0.02 * sum / static_cast<double>(beam.size());
    std::ranges::replace_if(beam, [&](float value) { return !(value > least && std::isfinite(value)); }, NAN);
  }
}

}  // namespace twinvox

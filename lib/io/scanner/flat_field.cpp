#include "io/scanner/flat_field.h"

#include "core/error.h"
#include "ct/preprocess/detector_faults.h"

namespace twinvox {

FlatField::FlatField(const RecordedScan& scan, const std::vector<Path>& darks, const Grid& detector, Job& job)
    : width_(detector.size[0]), exposures_(scan.exposures) {
  const auto open = [&](const Path& path) {
    StoredImage image = require_image(path);
    if (image.grid.size[0] != detector.size[0] || image.grid.size[1] != detector.size[1]) {
      throw InputError("{} has {} x {} pixels, and the projections {} x {}; give one of the same size, uncropped",
                       path.string(), image.grid.size[0], image.grid.size[1], detector.size[0], detector.size[1]);
    }
    job.add_inputs(ImageStack({image}).files());
    return image;
  };
  for (const std::vector<Path>& files : scan.flats)
    std::ranges::transform(files, back_inserter(flats_.emplace_back()), open);
  std::ranges::transform(darks, back_inserter(darks_), open);
}

void FlatField::load(const std::function<void(std::span<float>)>& as_counts) {
  const int64_t pixels = width_ * flats_.front().front().grid.size[1];
  const auto mean_of = [&](const std::vector<StoredImage>& images) {
    std::vector<float> mean(pixels);
    int64_t planes = 0;
    for (const StoredImage& image : images) {
      std::vector<float> values(image.planes() * pixels);
      read_all_pixels(image, values);
      as_counts(values);
      for (int64_t at = 0; at < std::ssize(values); ++at) mean[at % pixels] += values[at];
      planes += image.planes();
    }
    for (float& value : mean) value /= static_cast<float>(std::max<int64_t>(planes, 1));
    return mean;
  };
  dark_ = mean_of(darks_);
  for (const std::vector<StoredImage>& flat : flats_) {
    std::vector<float>& beam = beams_.emplace_back(mean_of(flat));
    double sum = 0;
    for (int64_t at = 0; at < pixels; ++at) {
      beam[at] -= dark_[at];
      if (std::isfinite(beam[at])) sum += beam[at];
    }
    if (sum <= 0) {
      throw InputError("the flat image {} is no brighter than the dark level; are --flat and --dark swapped?",
                       flat.front().path.string());
    }
    const double least = 0.02 * sum / static_cast<double>(pixels);
    std::ranges::replace_if(beam, [&](float value) { return !(value > least && std::isfinite(value)); }, NAN);
  }
}

void FlatField::apply(int64_t view, Range rows, std::span<float> pixels) const {
  const int64_t first = rows.begin * width_;
  const auto [flats, shares] = exposures_.empty() ? Exposure() : exposures_[view];
  const float *dark = &dark_[first], *one = &beams_[flats[0]][first], *other = &beams_[flats[1]][first];
  for (int64_t at = 0; at < std::ssize(pixels); ++at)
    pixels[at] = (pixels[at] - dark[at]) / (shares[0] * one[at] + shares[1] * other[at]);
  // A row with nothing to fill it from counts as air, as one behind a collimator should.
  for (int64_t at = 0; at < std::ssize(pixels); at += width_) {
    const std::span row = pixels.subspan(at, width_);
    if (std::ranges::all_of(row, [](float pixel) { return std::isnan(pixel); })) std::ranges::fill(row, 1);
  }
  ct::bridge_gaps(pixels, width_);
}

}  // namespace twinvox

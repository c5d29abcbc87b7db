#include "ct/preprocess/flat_frames.h"

#include "core/error.h"
#include "core/parallel.h"
#include "ct/preprocess/corrected_counts.h"

namespace twinvox::ct {
namespace {

/// A few rows at a time, so that the memory does not grow with the frames.
std::vector<float> mean_frame(const std::vector<Frames>& stacks, const Size3& size) {
  std::vector<float> mean(size[0] * size[1]);
  const std::vector<Range> bands = split({0, size[1]}, cached_rows(size[0]));
  parallel_for(std::ssize(bands), [&](int64_t band) {
    std::vector<float> values(bands[band].size() * size[0]);
    const std::span sums = std::span(mean).subspan(bands[band].begin * size[0], values.size());
    int64_t frames = 0;
    for (const Frames& stack : stacks) {
      for (int64_t plane = 0; plane < stack.size[2]; ++plane, ++frames) {
        stack.read(plane, bands[band], values);
        std::ranges::transform(sums, values, sums.begin(), std::plus());
      }
    }
    for (float& sum : sums) sum /= static_cast<float>(std::max<int64_t>(frames, 1));
  });
  return mean;
}

}  // namespace

void check_frames(const Frames& frames, const Grid& detector) {
  if (frames.size[0] == detector.size[0] && frames.size[1] == detector.size[1]) return;
  throw InputError("{} has {} x {} pixels, and the projections {} x {}; give one of the same size, uncropped",
                   frames.name, frames.size[0], frames.size[1], detector.size[0], detector.size[1]);
}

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

void average_frames(const std::vector<std::vector<Frames>>& flats, const std::vector<Frames>& darks, FlatField& field) {
  const Size3& size = flats.front().front().size;
  field.dark = mean_frame(darks, size);
  for (const std::vector<Frames>& flat : flats) {
    std::vector<float>& beam = field.beams.emplace_back(mean_frame(flat, size));
    double sum = 0;
    for (size_t at = 0; at < beam.size(); ++at) {
      beam[at] -= field.dark[at];
      if (std::isfinite(beam[at])) sum += beam[at];
    }
    if (sum <= 0) {
      throw InputError("the flat image {} is no brighter than the dark level; are --flat and --dark swapped?",
                       flat.front().name);
    }
    const double least = 0.02 * sum / static_cast<double>(beam.size());
    std::ranges::replace_if(beam, [&](float value) { return !(value > least && std::isfinite(value)); }, NAN);
  }
}

}  // namespace twinvox::ct

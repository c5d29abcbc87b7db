#include "io/image/uneven_frames.h"

#include "io/image/image_stack.h"

namespace twinvox {
namespace {

/// The widest step of which all the offsets are multiples; 0 if only a tiny one would do.
double common_step(const std::vector<double>& offsets) {
  constexpr double most_planes_for_each = 20, slack_steps = 0.02;
  double narrowest = INFINITY;
  for (size_t at = 1; at < offsets.size(); ++at) narrowest = std::min(narrowest, offsets[at] - offsets[at - 1]);
  for (int parts = 1; narrowest > 0 && offsets.back() / narrowest * parts < most_planes_for_each * offsets.size();
       ++parts) {
    const double step = offsets.back() / std::round(offsets.back() / narrowest * parts);
    const auto fits = [&](double offset) { return std::abs(std::remainder(offset, step)) < slack_steps * step; };
    if (std::ranges::all_of(offsets, fits)) return step;
  }
  return 0;
}

}  // namespace

StoredImage evenly_spaced(const StoredImage& image, std::vector<double> offsets) {
  offsets.resize(image.grid.size[2]);
  const double first = offsets.front(), sign = offsets.back() < first ? -1 : 1;
  for (double& offset : offsets) offset = sign * (offset - first);
  const double step = common_step(offsets);
  if (step == 0) return image;

  StoredImage even = image;
  even.misplacement.clear();
  even.type = PixelType::float32;
  even.rescales = {Rescale()};
  even.offsets.clear();
  even.grid.size[2] = std::llround(offsets.back() / step) + 1;
  even.grid.spacing.z = step;
  for (Vec3& row : even.grid.direction.rows) row.z *= sign;
  even.decode = [=](const ByteSink& sink) {
    std::vector<float> stored(image.grid.samples()), plane(image.grid.size[0] * image.grid.size[1]);
    read_all_pixels(image, stored);
    for (size_t frame = 0; frame < offsets.size(); ++frame) {
      const size_t next = std::min(frame + 1, offsets.size() - 1), pixels = plane.size();
      const int64_t steps = std::max(1LL, std::llround(offsets[next] / step) - std::llround(offsets[frame] / step));
      for (int64_t k = 0; k < steps; ++k) {
        for (size_t at = 0; at < pixels; ++at)
          plane[at] = std::lerp(stored[frame * pixels + at], stored[next * pixels + at], 1.0F * k / steps);
        sink(std::as_bytes(std::span(plane)));
      }
    }
  };
  return even;
}

}  // namespace twinvox

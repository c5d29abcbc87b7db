#include "report/overlay.h"

#include "core/parallel.h"
#include "report/preview.h"

namespace twinvox {
namespace {

using registration::PyramidLevel;

/// The brightness of a layer at the positions of the fixed image.
class Tint {
 public:
  Tint(const PyramidLevel& level, const Affine& transform)
      : target_(level.target()), to_index_(inverse(index_to_world(level.grid)) * transform) {}

  unsigned char at(const Vec3& position) const {
    const Float3 index = registration::as_floats(to_index_(position));
    if (!(CentredGrid{target_.size}.excess(index) < 0.5F)) return 0;
    const float value = sample_linear(target_.values, padded(target_.size),
                                      index + Float3{spline_padding, spline_padding, spline_padding});
    return std::lround(
        255 * std::pow(clamped(value, 0.0F, 1.0F), 0.7F));  // Lifts soft tissue, which bone or fluid would dwarf.
  }

 private:
  registration::Target target_;
  Affine to_index_;
};

}  // namespace

void write_overlay(const Path& path, const PyramidLevel& fixed, const PyramidLevel& moving, const Affine& before,
                   const Affine& after, const Vec3& through) {
  constexpr int64_t side = 400, gap = 8, width = 3 * side + 2 * gap, height = 2 * side + gap;
  const Vec3 middle = grid_centre(fixed.grid);
  double extent = 0;
  for (int axis = 0; axis < 3; ++axis) extent = std::max(extent, fixed.grid.size[axis] * fixed.grid.spacing[axis]);

  const Tint magenta(fixed, {});
  std::vector<unsigned char> colours(3 * width * height, 64);
  parallel_for(6, [&](int64_t panel) {
    const int64_t view = panel % 3, top = panel / 3 * (side + gap), left = view * (side + gap);
    const Tint green(moving, panel < 3 ? before : after);
    // As radiologists look: the front or the top is up, and the patient's left is on the right.
    const int across = view == 2 ? 1 : 0, down = view == 0 ? 1 : 2;
    Vec3 position = through;
    for (int64_t row = 0; row < side; ++row) {
      position[down] = middle[down] + (view == 0 ? extent : -extent) * ((row + 0.5) / side - 0.5);
      for (int64_t column = 0; column < side; ++column) {
        position[across] = middle[across] + extent * ((column + 0.5) / side - 0.5);
        unsigned char* pixel = &colours[3 * ((top + row) * width + left + column)];
        pixel[0] = pixel[2] = magenta.at(position);
        pixel[1] = green.at(position);
      }
    }
  });
  write_png(path, width, height, colours);
}

}  // namespace twinvox

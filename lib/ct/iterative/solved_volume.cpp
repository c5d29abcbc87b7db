#include "ct/iterative/solved_volume.h"

#include <fmt/format.h>

#include "core/parallel.h"

namespace twinvox::ct {

SolvedVolume::SolvedVolume(const Grid& wanted, const ObjectExtent& extent, Overhang overhang, int second_axis)
    : extent_(extent),
      to_index_(wanted.to_index()),
      grid_(wanted),
      wanted_(planes_of(wanted.size, {0, wanted.size[2]})),
      second_axis_(second_axis) {
  leaves_some_out_ = overhang == Overhang::ignored;
  is_guessed_ = overhang == Overhang::solved && extent.is_truncated() && extent.is_bounded();
  if (overhang == Overhang::ignored || !extent.overhangs(wanted)) return;
  const std::optional<Box> box = extent.enclosing(wanted);
  if (box == wanted_) return;
  // Fine voxels around a small region could take a thousand times as long as the user expects.
  const int64_t most_voxels = std::max(8 * wanted.samples(), int64_t{1} << 25);
  is_too_small_ = overhang == Overhang::warned_of || !box || samples_in(*box) > most_voxels;
  leaves_some_out_ = is_too_small_;
  if (is_too_small_) return;
  grid_ = part_of(wanted, *box);
  leaves_some_out_ = cuts_object_ = extent.is_taller_than(grid_);
  is_plate_ = extent.is_plate();
  for (int axis = 0; axis < 3; ++axis) wanted_[axis] = {-(*box)[axis].begin, wanted.size[axis] - (*box)[axis].begin};
}

void SolvedVolume::announce(Monitor& monitor) const {
  if (has_margins()) {
    monitor.note(fmt::format(
        "The object reaches beyond the volume, so {} voxels are solved for, and the volume is cut from them",
        to_text(grid_.size)));
  }
  if (is_guessed_ && !is_too_small_) {
    monitor.warn(
        "the object is wider than the detector, so no view shows how far it reaches, and densities may be off by a "
        "tenth or more. They are best if the volume just holds the object");
  }
  if (is_plate_) {
    monitor.warn(
        "laminography does not show how thick the object is, so it is taken for a plate no thicker than the volume. If "
        "it "
        "is thicker, densities will be too high; enlarge the volume along the axis");
  }
  if (is_too_small_) {
    monitor.warn(
        "the object reaches beyond the volume, and what lies outside will be piled into it; enlarge the volume until "
        "it holds the object, or use 'twinvox fdk' for a region");
  }
}

float SolvedVolume::share_of(const Ray& ray) const {
  const Vec3 start = to_index_ * (ray.origin - grid_.origin), step = to_index_ * ray.direction,
             last = last_index(grid_);
  // The projectors let the voxels fade out over one more.
  const Interval near = within_box(start, step, {-1, -1, -1}, last + Vec3{1, 1, 1});
  if (near.length() <= 0) return 0;
  if (!cuts_object_) return 1;
  const Interval chord = extent_.chord_of(ray), inside = within_box(start, step, {}, last);
  if (chord.length() <= 0 || (inside.contains(chord.low) && inside.contains(chord.high))) return 1;
  constexpr int samples = 16;
  const double from = std::max(chord.low, near.low), length = std::max(std::min(chord.high, near.high) - from, 0.0);
  double sum = 0;
  for (int sample = 0; sample < samples; ++sample) {
    const Vec3 index = start + (from + (sample + 0.5) / samples * length) * step;
    double share = 1;
    for (int axis = 0; axis < 3; ++axis)
      share *= std::clamp(1 + std::min(index[axis], last[axis] - index[axis]), 0.0, 1.0);
    sum += share;
  }
  return static_cast<float>(sum / samples * length / chord.length());
}

Size3 SolvedVolume::strides() const {
  const Size3 held = grid().size;
  return with_second_axis(Size3{1, held[0], held[0] * held[1]}, second_axis_);
}

void SolvedVolume::read(const Source& image, std::span<float> voxels) const {
  const auto nearest = [&](int axis, int64_t index) {
    return std::clamp<int64_t>(index - wanted_[axis].begin, 0, wanted_[axis].size() - 1);
  };
  const Size3 stride = strides();
  parallel_for(grid_.size[2], [&](int64_t z) {
    std::vector<float> plane(wanted_[0].size() * wanted_[1].size());
    image.read(nearest(2, z), {0, wanted_[1].size()}, plane);
    for (int64_t y = 0; y < grid_.size[1]; ++y) {
      const float* line = &plane[nearest(1, y) * wanted_[0].size()];
      for (int64_t x = 0; x < grid_.size[0]; ++x)
        voxels[x * stride[0] + y * stride[1] + z * stride[2]] = line[nearest(0, x)];
    }
  });
}

void SolvedVolume::write(std::span<const float> voxels, const Write& take) const {
  const Size3 stride = strides();
  const int64_t width = wanted_[0].size(), height = wanted_[1].size();
  const std::vector<Range> bands = split({0, height * wanted_[2].size()}, divide_up(1 << 18, width));
  parallel_for(std::ssize(bands), [&](int64_t band) {
    std::vector<float> part(bands[band].size() * width);
    float* out = part.data();
    for (int64_t line = bands[band].begin; line < bands[band].end; ++line) {
      const int64_t first =
          (wanted_[1].begin + line % height) * stride[1] + (wanted_[2].begin + line / height) * stride[2];
      for (int64_t x = wanted_[0].begin; x < wanted_[0].end; ++x) *out++ = voxels[first + x * stride[0]];
    }
    take(bands[band].begin * width, part);
  });
}

}  // namespace twinvox::ct

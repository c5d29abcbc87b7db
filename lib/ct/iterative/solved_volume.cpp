#include "ct/iterative/solved_volume.h"

#include <fmt/core.h>

namespace twinvox::ct {

SolvedVolume::SolvedVolume(const Grid& wanted, const ObjectExtent& extent, Overhang overhang)
    : grid_(wanted), wanted_(planes_of(wanted.size, {0, wanted.size[2]})) {
  if (overhang == Overhang::ignored || !extent.overhangs(wanted)) return;
  const std::optional<Box> box = extent.enclosing(wanted);
  if (box == wanted_) return;
  // Fine voxels around a small region could take a thousand times as long as the user expects.
  const int64_t most_voxels = std::max(8 * wanted.samples(), int64_t{1} << 25);
  is_too_small_ = overhang == Overhang::warned_of || !box || samples_in(*box) > most_voxels;
  if (is_too_small_) return;
  grid_ = part_of(wanted, *box);
  // Margins along the axis are measured, even for such an object.
  const auto is_wider = [&](int axis) {
    return grid_.size[axis] > wanted.size[axis] && std::abs(wanted.direction.rows[1][axis]) < 0.7;
  };
  is_guessed_ = extent.is_truncated() && (is_wider(0) || is_wider(1) || is_wider(2));
  for (int axis = 0; axis < 3; ++axis) wanted_[axis] = {-(*box)[axis].begin, wanted.size[axis] - (*box)[axis].begin};
}

void SolvedVolume::announce(Monitor& monitor) const {
  if (has_margins()) {
    monitor.note(fmt::format(
        "The object reaches beyond the volume, so {} voxels are solved for, and the volume is cut from them",
        to_text(grid_.size)));
  }
  if (is_guessed_) {
    monitor.warn(
        "the object is wider than the detector, so no view shows how far it reaches beyond the volume, and densities "
        "may be too high; enlarge the volume until it holds the object");
  }
  if (is_too_small_) {
    monitor.warn(
        "the object reaches beyond the volume, and what lies outside will be piled into it; enlarge the volume until "
        "it holds the object, or use 'twinvox fdk' for a region");
  }
}

void SolvedVolume::spread(std::span<float> voxels) const {
  if (!has_margins()) return;
  const auto nearest = [&](int axis, int64_t index) {
    return std::clamp<int64_t>(index - wanted_[axis].begin, 0, wanted_[axis].size() - 1);
  };
  // From the end, since each voxel comes from no later a place than its own.
  int64_t at = std::ssize(voxels);
  for (int64_t z = grid_.size[2]; z-- > 0;) {
    for (int64_t y = grid_.size[1]; y-- > 0;) {
      const int64_t line = (nearest(2, z) * wanted_[1].size() + nearest(1, y)) * wanted_[0].size();
      for (int64_t x = grid_.size[0]; x-- > 0;) voxels[--at] = voxels[line + nearest(0, x)];
    }
  }
}

void SolvedVolume::write(std::span<const float> voxels, const Sink& image) const {
  const Size3 size{wanted_[0].size(), wanted_[1].size(), wanted_[2].size()};
  const Box whole = planes_of(size, {0, size[2]});
  std::vector<float> part;
  for (const Range samples : split({0, samples_in(whole)}, 1 << 20)) {
    part.clear();
    for (const Run& run : runs_of(grid_.size, wanted_, samples))
      part.insert(part.end(), &voxels[run.in_grid], &voxels[run.in_grid] + run.count);
    image.write(whole, samples.begin, part);
  }
}

}  // namespace twinvox::ct

#pragma once

#include "backend/ct_operations.h"
#include "core/interval.h"
#include "ct/geometry/voxel_order.h"

namespace twinvox::ct {

/// Cuts a volume into slices across whichever of its axes lies closest to the rotation axis. A slab is a run of them.
class Slicing {
 public:
  explicit Slicing(const Grid& volume) : volume_(volume) {
    const int along = axis_along_y(volume);
    axes_ = {along == 0 ? 1 : 0, along, along == 2 ? 1 : 2};
  }

  const Grid& volume() const { return volume_; }
  int64_t slices() const { return size(1); }
  int slice_axis() const { return axes_[1]; }
  /// Along a slab's x, y or z.
  int64_t size(int axis) const { return volume_.size[axes_[axis]]; }
  Vec3 step(int axis) const { return volume_.step(axes_[axis]); }

  /// Where some slices lie in the volume. A slab holds them in the volume's own order.
  Box box(Range slices) const { return planes_of(volume_.size, slices, slice_axis()); }
  /// Without its rows. If `reversed`, its y runs against the slices.
  Slab slab(Range slices, bool reversed) const {
    const Box place = box(slices);
    const Size3 strides{1, place[0].size(), place[0].size() * place[1].size()};
    Slab slab;
    for (int axis = 0; axis < 3; ++axis) {
      slab.size[axis] = place[axes_[axis]].size();
      slab.stride[axis] = strides[axes_[axis]];
    }
    if (reversed) {
      slab.first_voxel = (slab.size[1] - 1) * slab.stride[1];
      slab.stride[1] = -slab.stride[1];
    }
    return slab;
  }

 private:
  Grid volume_;
  std::array<int, 3> axes_{};  // The volume's axis for a slab's x, y and z.
};

/// The pixels that interpolation between two coordinates reads, with one to spare for rounding.
inline Range pixels_between(const Interval& ends, int64_t count) {
  const auto limited = [&](double at) {
    return static_cast<int64_t>(std::clamp(std::floor(at), 0.0, static_cast<double>(count)));
  };
  return {limited(ends.low - 1), limited(ends.high + 3)};
}

}  // namespace twinvox::ct

#pragma once

#include <functional>

#include "core/monitor.h"
#include "ct/geometry/voxel_order.h"
#include "ct/iterative/object_extent.h"

namespace twinvox::ct {

/// What becomes of an object that reaches beyond the volume.
enum class Overhang { solved, warned_of, ignored };

/// The voxels that an iterative method solves for: those that were asked for, and margins where the object overhangs.
class SolvedVolume {
 public:
  /// Takes consecutive voxels of the wanted volume, from `offset` on, and may change them.
  using Write = std::function<void(int64_t offset, std::span<float> voxels)>;

  /// `extent` must outlive this. They are held with `second_axis` in the second place (ct/geometry/voxel_order.h).
  SolvedVolume(const Grid& wanted, const ObjectExtent& extent, Overhang overhang, int second_axis);

  /// As they are held.
  Grid grid() const { return with_second_axis(grid_, second_axis_); }
  int second_axis() const { return second_axis_; }
  bool has_margins() const { return samples_in(wanted_) < grid_.samples(); }
  void announce(Monitor& monitor) const;

  /// Whether even the margins end within the object, as they do for a few slices of a long one.
  bool cuts_object() const { return cuts_object_; }
  /// Whether the object may reach beyond the voxels, for that or any other reason.
  bool leaves_some_out() const { return leaves_some_out_; }
  /// How much of a ray's line integral the voxels can account for, if the object goes on evenly where they cut it.
  float share_of(const Ray& ray) const;

  /// Reads an image of the wanted voxels, and repeats the outermost in the margins.
  void read(const Source& image, std::span<float> voxels) const;
  void write(std::span<const float> voxels, const Write& take) const;

 private:
  /// How far apart the held voxels are along the axes of the wanted volume.
  Size3 strides() const;

  const ObjectExtent& extent_;
  Mat3 to_index_;
  Grid grid_;   // With the axes of the wanted volume.
  Box wanted_;  // Within grid_.
  int second_axis_;
  bool is_too_small_ = false, is_guessed_ = false, is_plate_ = false, cuts_object_ = false, leaves_some_out_ = false;
};

}  // namespace twinvox::ct

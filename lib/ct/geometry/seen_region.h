#pragma once

#include <optional>

#include "ct/geometry/field_of_view.h"

namespace twinvox::ct {

/// The part of space that a scan measures fully: a cylinder whose ends are cones.
class SeenRegion {
 public:
  /// With `half_fan`, a full scan need see each point from one side only.
  SeenRegion(const Geometry& geometry, const Grid& detector, bool half_fan);

  bool contains(const Vec3& point) const;
  /// The grid that just holds it. Lacking both a size and a spacing, voxels are pixels as seen at the axis.
  /// `to_frame` rotates by right angles into the frame in which the size, the spacing and the result are given.
  Grid grid(const std::optional<Size3>& size, const std::optional<Vec3>& spacing, const Mat3& to_frame = {}) const;

 private:
  Circle circle_;
  double low_ = -HUGE_VAL, high_ = HUGE_VAL;  // Along the axis.
  double taper_ = 0;
  double pixel_ = 1;
};

}  // namespace twinvox::ct

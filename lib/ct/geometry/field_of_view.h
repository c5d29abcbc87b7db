#pragma once

#include <optional>
#include <span>

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

class Helix;
struct FlatScan;

/// In the x-z plane: the points p where normal · p + distance ≥ 0. The normal has unit length.
struct HalfPlane {
  double normal_x = 0, normal_z = 0, distance = 0;
};

/// A negative radius means that there is no such circle.
struct Circle {
  double x = 0, z = 0, radius = 0;
};

Circle largest_circle_within(std::span<const HalfPlane> half_planes);

/// The largest circles inside the rays of all level views at their low-u edge, their high-u edge, and both.
struct FieldOfView {
  Circle low, high, both;
};

/// For a cone beam. The jaws count as edges too.
FieldOfView field_of_view(const Geometry& geometry, const Grid& detector);

/// The part of space that a scan measures fully: a cylinder whose ends are cones, or in laminography two cones.
class SeenRegion {
 public:
  /// With `half_fan`, a full circle need see each point from one side only. Throws an InputError for an orbit that is
  /// no circle, helix or laminography about the y axis.
  SeenRegion(const Geometry& geometry, const Grid& detector, bool half_fan);

  bool contains(const Vec3& point) const { return clearance(point) >= 0; }
  /// Those of some indices for which it contains start + index × step. The region is convex, so they are a range.
  Range part_of_line(const Vec3& start, const Vec3& step, Range indices) const;
  /// The grid that just holds it. Lacking both a size and a spacing, voxels are pixels as seen at the axis.
  /// `to_frame` rotates by right angles into the frame in which the size, the spacing and the result are given.
  Grid grid(const std::optional<Size3>& size, const std::optional<Vec3>& spacing, const Mat3& to_frame = {}) const;

 private:
  /// It admits the points where offset + per_height × y ≥ per_radius × their distance from the region's axis.
  struct Cone {
    double offset = 0, per_height = 0, per_radius = 0;
  };

  /// Negative outside. It is a concave function.
  double clearance(const Vec3& point) const;
  void bound_circle(const Geometry& geometry, const Grid& detector, bool half_fan);
  void bound_helix(const Helix& helix);
  void bound_laminography(const FlatScan& scan);

  Circle circle_;
  double low_ = -HUGE_VAL, high_ = HUGE_VAL;  // Along the axis.
  std::vector<Cone> cones_;
  double pixel_ = 1;
};

}  // namespace twinvox::ct

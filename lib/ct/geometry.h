#pragma once

#include <limits>
#include <vector>

#include "core/grid.h"
#include "maths/backprojection.h"
#include "maths/ellipsoid.h"

namespace twinvox::ct {

inline constexpr int64_t max_views = 1'000'000;
inline constexpr double open_jaw = std::numeric_limits<double>::max();

/// One view in RTK's terms (IEC 61217: the rotation axis is y). Angles are in degrees.
struct View {
  double gantry = 0, out_of_plane = 0, in_plane = 0;
  double sid = 0;  ///< Source to isocentre.
  double sdd = 0;  ///< Source to detector; zero for a parallel beam.
  double source_x = 0, source_y = 0;
  double offset_x = 0, offset_y = 0;
  double jaw_u_low = open_jaw, jaw_u_high = open_jaw, jaw_v_low = open_jaw, jaw_v_high = open_jaw;

  bool parallel() const { return sdd == 0; }
  /// From the world to the view's own frame.
  Mat3 rotation() const;
  Vec3 source() const;
  /// Where the source is on its way round the axis, in radians; the gantry angle unless the source is offset.
  double source_angle() const;
  /// +1 if u grows in the direction in which the source moves with a rising angle, else −1.
  double handedness() const;
  /// RTK's projection matrix, from the world to (u, v) on a flat detector.
  PixelMap matrix() const;
  /// The point at (u, v) on a flat detector.
  Vec3 detector_point(double u, double v) const;

  /// Where the ray to detector position u crosses the line through the isocentre that faces the source.
  double untilted(double u) const;
  /// The angle at the source between the isocentre and an untilted position. A parallel beam has no such angle,
  /// and gives the position itself.
  double fan_angle(double untilted_position) const;

  bool operator==(const View&) const = default;
};

struct Geometry {
  std::vector<View> views;
  double cylinder_radius = 0;  ///< Zero for a flat detector.

  bool parallel() const { return views.front().parallel(); }
  std::vector<double> source_angles() const;
};

/// `count` copies of a view, evenly spread over an arc whose end is left out.
Geometry circular_geometry(const View& first, int64_t count, double arc);

/// The position u of a column's middle row.
double column_position(const Grid& detector, double column);

/// From the world to the indices of a flat detector, with a depth of 1 at the isocentre.
PixelMap pixel_map(const View& view, const Grid& detector);

ViewRays rays_of(const Geometry& geometry, int64_t view, const Grid& detector);

}  // namespace twinvox::ct

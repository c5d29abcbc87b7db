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
  /// From lengths at the isocentre to lengths on the detector.
  double magnification() const { return parallel() || sid == 0 ? 1 : std::abs(sdd / sid); }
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

/// The same rays described with an in-plane angle that is `degrees` less. The detector must be turned back too.
View turned_back(View view, double degrees);
Grid turned_back(const Grid& detector, double degrees);

/// A view without an in-plane angle, so that u measures the way across the rotation axis in every row.
struct LevelView {
  LevelView(const View& rolled, const Grid& pixels)
      : view(turned_back(rolled, rolled.in_plane)), detector(turned_back(pixels, rolled.in_plane)) {}

  View view;
  Grid detector;
};

/// Throws an InputError unless a cone beam's source faces the isocentre.
void check_distances(const Geometry& geometry);

/// Throws an InputError unless the rows and columns lie in the detector's plane, a spacing apart.
void check_detector(const Grid& detector);

/// The position u of a column's middle row.
double column_position(const Grid& detector, double column);

/// From the world to the indices of a flat detector, with a depth of 1 at the isocentre.
PixelMap pixel_map(const View& view, const Grid& detector);

ViewRays rays_of(const Geometry& geometry, int64_t view, const Grid& detector);

/// The point at which a ray passes the rotation axis.
Vec3 nearest_to_axis(const Ray& ray);

inline double distance_from_axis(const Vec3& point) { return std::hypot(point.x, point.z); }

}  // namespace twinvox::ct

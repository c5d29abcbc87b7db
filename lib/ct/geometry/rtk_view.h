#pragma once

#include "core/grid.h"
#include "core/interval.h"

namespace twinvox::ct {

inline constexpr double open_jaw = std::numeric_limits<double>::max();

inline Vec3 last_index(const Grid& grid) { return to_vector(grid.size) - Vec3{1, 1, 1}; }
inline Vec3 middle_index(const Grid& grid) { return 0.5 * last_index(grid); }

/// RTK's nine parameters of a view (Rit et al. 2014), and its collimator's jaws. The rotation axis is y, as in IEC
/// 61217, and angles are in degrees. `out_of_plane` is also called the tilt, and `in_plane` the roll.
struct RtkView {
  double gantry = 0, out_of_plane = 0, in_plane = 0;
  double sid = 0;  ///< Source to isocentre.
  double sdd = 0;  ///< Source to detector; zero for a parallel beam.
  double source_x = 0, source_y = 0;
  double offset_x = 0, offset_y = 0;
  double jaw_u_low = open_jaw, jaw_u_high = open_jaw, jaw_v_low = open_jaw, jaw_v_high = open_jaw;

  bool parallel() const { return sdd == 0; }
  /// From lengths at the isocentre to lengths on the detector.
  double magnification() const { return parallel() || sid == 0 ? 1 : std::abs(sdd / sid); }
  /// From the world to the view's own frame, whose axes are u, v and the detector's normal.
  Mat3 rotation() const;

  /// RTK's "untilted" position: where the ray to u crosses the line through the isocentre that faces the source.
  double untilted(double u) const;
  /// The untilted positions of a row's outermost pixels.
  Interval untilted_row(const Grid& detector, double row) const;
  /// The angle at the source between the isocentre and an untilted position. A parallel beam has no such angle,
  /// and gives the position itself.
  double fan_angle(double untilted_position) const;
  /// How far along the rotation axis the middle of a row looks.
  double height_of_row(const Grid& detector, double row) const;

  bool operator==(const RtkView&) const = default;
};

/// Right-handed, about a coordinate axis.
Mat3 axis_rotation(int axis, double degrees);

/// The same rays, described with `degrees` less roll. The detector's grid must change too.
RtkView with_less_roll(RtkView view, double degrees);
inline Grid with_less_roll(const Grid& detector, double degrees) {
  return rotated(detector, axis_rotation(2, degrees));
}

}  // namespace twinvox::ct

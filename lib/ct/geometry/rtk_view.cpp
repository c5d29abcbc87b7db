#include "ct/geometry/rtk_view.h"

namespace twinvox::ct {

Mat3 axis_rotation(int axis, double degrees) {
  const int from = (axis + 1) % 3, to = (axis + 2) % 3;
  Mat3 matrix;
  matrix.rows[from][from] = matrix.rows[to][to] = std::cos(radians(degrees));
  matrix.rows[to][from] = std::sin(radians(degrees));
  matrix.rows[from][to] = -matrix.rows[to][from];
  return matrix;
}

Mat3 RtkView::rotation() const {
  return axis_rotation(2, -in_plane) * axis_rotation(0, -out_of_plane) * axis_rotation(1, -gantry);
}

double RtkView::untilted(double u) const {
  if (parallel()) return u + offset_x;
  const double distance = std::hypot(sid, source_x), at_isocentre = (u + offset_x - source_x) * sid / sdd + source_x;
  return at_isocentre * std::abs(sid) / (distance - at_isocentre * source_x / distance);
}

Interval RtkView::untilted_row(const Grid& detector, double row) const {
  Interval ends;
  for (const double column : {0.0, last_index(detector).x}) ends.add(untilted(detector.position({column, row, 0}).x));
  return ends;
}

double RtkView::fan_angle(double untilted_position) const {
  return parallel() ? untilted_position : std::atan(untilted_position / std::hypot(sid, source_x));
}

double RtkView::height_of_row(const Grid& detector, double row) const {
  const double v = detector.position({middle_index(detector).x, row, 0}).y + offset_y;
  const double height = parallel() ? v : source_y + (v - source_y) * sid / sdd;
  return std::cos(radians(in_plane)) < 0 ? -height : height;
}

RtkView with_less_roll(RtkView view, double degrees) {
  const Vec3 source = axis_rotation(2, degrees) * Vec3{view.source_x, view.source_y, 0};
  const Vec3 offset = axis_rotation(2, degrees) * Vec3{view.offset_x, view.offset_y, 0};
  view.source_x = source.x, view.source_y = source.y;
  view.offset_x = offset.x, view.offset_y = offset.y;
  view.in_plane = wrap(view.in_plane - degrees, 360);
  return view;
}

}  // namespace twinvox::ct

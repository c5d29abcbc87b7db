#include "ct/geometry/geometry.h"

#include "core/error.h"

namespace twinvox::ct {
namespace {

/// A right-handed turn about a coordinate axis.
Mat3 turn(int axis, double angle) {
  const int from = (axis + 1) % 3, to = (axis + 2) % 3;
  Mat3 matrix;
  matrix.rows[from][from] = matrix.rows[to][to] = std::cos(radians(angle));
  matrix.rows[to][from] = std::sin(radians(angle));
  matrix.rows[from][to] = -matrix.rows[to][from];
  return matrix;
}

}  // namespace

Mat3 View::rotation() const { return turn(2, -in_plane) * turn(0, -out_of_plane) * turn(1, -gantry); }

Vec3 View::source() const { return transposed(rotation()) * Vec3{source_x, source_y, sid}; }

double View::source_angle() const {
  if (parallel()) return wrap(radians(gantry));
  const Vec3 position = source();
  return wrap(std::atan2(position.x, position.z));
}

double View::handedness() const { return dot(rotation().rows[0], cross({0, 1, 0}, source())) < 0 ? -1 : 1; }

PixelMap View::matrix() const {
  const Mat3 axes = rotation();
  if (parallel()) return {{axes.rows[0], -offset_x}, {axes.rows[1], -offset_y}, {{}, 1}};
  const Linear depth{axes.rows[2], -sid};
  return {-sdd * Linear{axes.rows[0], -source_x} + (source_x - offset_x) * depth,
          -sdd * Linear{axes.rows[1], -source_y} + (source_y - offset_y) * depth, depth};
}

Vec3 View::detector_point(double u, double v) const {
  return transposed(rotation()) * Vec3{u + offset_x, v + offset_y, parallel() ? -sid : sid - sdd};
}

double View::untilted(double u) const {
  if (parallel()) return u + offset_x;
  const double distance = std::hypot(sid, source_x), at_isocentre = (u + offset_x - source_x) * sid / sdd + source_x;
  return at_isocentre * std::abs(sid) / (distance - at_isocentre * source_x / distance);
}

double View::fan_angle(double untilted_position) const {
  return parallel() ? untilted_position : std::atan(untilted_position / std::hypot(sid, source_x));
}

std::vector<double> Geometry::source_angles() const {
  std::vector<double> angles(views.size());
  std::ranges::transform(views, angles.begin(), &View::source_angle);
  return angles;
}

Geometry circular_geometry(const View& first, int64_t count, double arc) {
  Geometry geometry{std::vector<View>(count, first)};
  for (int64_t index = 0; index < count; ++index) {
    View& view = geometry.views[index];
    view.gantry = wrap(first.gantry + static_cast<double>(index) * arc / static_cast<double>(count), 360);
    view.out_of_plane = wrap(view.out_of_plane, 360);
    view.in_plane = wrap(view.in_plane, 360);
  }
  return geometry;
}

View turned_back(View view, double degrees) {
  const Vec3 source = turn(2, degrees) * Vec3{view.source_x, view.source_y, 0};
  const Vec3 offset = turn(2, degrees) * Vec3{view.offset_x, view.offset_y, 0};
  view.source_x = source.x, view.source_y = source.y;
  view.offset_x = offset.x, view.offset_y = offset.y;
  view.in_plane = wrap(view.in_plane - degrees, 360);
  return view;
}

Grid turned_back(const Grid& detector, double degrees) { return rotated(detector, turn(2, degrees)); }

void check_distances(const Geometry& geometry) {
  for (const View& view : geometry.views) {
    if (view.parallel() || view.sid * view.sdd > 0) continue;
    throw InputError(
        "the geometry has a source-to-isocentre distance of {} and a source-to-detector distance of {}; give both, "
        "with the same sign",
        view.sid, view.sdd);
  }
}

void check_detector(const Grid& detector) {
  const Vec3 across = detector.direction.column(0), down = detector.direction.column(1);
  const auto is_unit = [](const Vec3& axis) { return std::abs(std::hypot(axis.x, axis.y) - 1) < 2e-3; };
  if (is_unit(across) && is_unit(down) && std::abs(cross(across, down).z) >= 0.5) return;
  throw InputError(
      "the projections' direction matrix takes their rows or columns out of the detector's plane, or scales them; set "
      "it with --newdirection 1,0,0,0,1,0,0,0,1");
}

double column_position(const Grid& detector, double column) {
  return detector.position({column, 0.5 * static_cast<double>(detector.size[1] - 1), 0}).x;
}

PixelMap pixel_map(const View& view, const Grid& detector) {
  const PixelMap matrix = view.matrix();
  const double scale = view.parallel() ? 1 : -1 / view.sid;
  const Linear w = scale * matrix.w;
  const Linear u = scale * matrix.u + -detector.origin.x * w, v = scale * matrix.v + -detector.origin.y * w;
  const Vec3 across = detector.step(0), down = detector.step(1);
  const double area = cross(across, down).z;
  return {down.y / area * u + -down.x / area * v, across.x / area * v + -across.y / area * u, w};
}

ViewRays rays_of(const Geometry& geometry, int64_t view, const Grid& detector) {
  const View& pose = geometry.views[view];
  const auto in_plane = [](const Vec3& step) { return Vec3{step.x, step.y, 0}; };
  return {.to_world = transposed(pose.rotation()),
          .source = {pose.source_x, pose.source_y, pose.sid},
          .first_pixel = {detector.origin.x + pose.offset_x, detector.origin.y + pose.offset_y, pose.sid - pose.sdd},
          .column_step = in_plane(detector.step(0)),
          .row_step = in_plane(detector.step(1)),
          .cylinder_radius = geometry.cylinder_radius,
          .parallel = pose.parallel()};
}

Vec3 nearest_to_axis(const Ray& ray) {
  const Vec3 level{ray.direction.x, 0, ray.direction.z};
  return ray.origin - dot(ray.origin, level) / std::max(dot(level, level), 1e-12) * ray.direction;
}

}  // namespace twinvox::ct

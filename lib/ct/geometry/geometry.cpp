#include "ct/geometry/geometry.h"

#include "core/error.h"

namespace twinvox::ct {
namespace {

ViewVectors vectors_of(const RtkView& view) {
  const Mat3 axes = view.rotation(), to_world = transposed(axes);
  // A parallel beam starts at the source's distance, and ends as far behind the isocentre.
  const Vec3 source =
      view.parallel() ? Vec3{0, 0, view.sid == 0 ? -1 : -2 * view.sid} : Vec3{view.source_x, view.source_y, view.sid};
  return {to_world * source, to_world * Vec3{view.offset_x, view.offset_y, view.sid - view.sdd}, axes.rows[0],
          axes.rows[1], view.parallel()};
}

RtkView parameters_of(const ViewVectors& view) {
  const auto angle = [](double sine, double cosine) { return wrap(degrees(std::atan2(sine, cosine)), 360); };
  const Vec3 normal = view.normal();
  RtkView found{.gantry = angle(normal.x, normal.z), .out_of_plane = angle(-normal.y, distance_from_axis(normal))};
  // The roll is whatever those two leave, which holds even at a tilt of 90 degrees, where the gantry angle is free.
  const Vec3 u = found.rotation() * view.u;
  found.in_plane = angle(u.y, u.x);
  const Vec3 source = found.rotation() * view.source, detector = found.rotation() * view.detector;
  found.offset_x = detector.x, found.offset_y = detector.y;
  found.sid = view.parallel ? detector.z : source.z;
  if (!view.parallel) found.sdd = source.z - detector.z, found.source_x = source.x, found.source_y = source.y;
  return found;
}

}  // namespace

View::View(const ViewVectors& vectors) : vectors_(vectors), rtk_(parameters_of(vectors)) {}

View::View(const RtkView& parameters) : vectors_(vectors_of(parameters)), rtk_(parameters) {}

View View::moved(const Affine& rigid) const {
  const Mat3& turn = rigid.matrix;
  View view(ViewVectors{parallel() ? turn * vectors_.source : rigid(vectors_.source), rigid(vectors_.detector),
                        turn * vectors_.u, turn * vectors_.v, parallel()});
  for (const auto jaw : {&RtkView::jaw_u_low, &RtkView::jaw_u_high, &RtkView::jaw_v_low, &RtkView::jaw_v_high})
    view.rtk_.*jaw = rtk_.*jaw;
  return view;
}

ViewRays View::rays(const Grid& detector) const {
  const auto in_world = [&](const Vec3& step) { return step.x * vectors_.u + step.y * vectors_.v; };
  return {vectors_.source, vectors_.detector + in_world(detector.origin), in_world(detector.step(0)),
          in_world(detector.step(1)), parallel()};
}

PixelMap View::pixel_map(const Grid& detector) const {
  // Cramer's rule for point − start = t × ray + u × column_step + v × row_step. A cone's depth is in proportion to t.
  const ViewRays pixels = rays(detector);
  const Vec3 start = parallel() ? pixels.first_pixel : pixels.source;
  const Vec3 ray = parallel() ? pixels.source : pixels.first_pixel - start;
  const Vec3 normal = cross(pixels.column_step, pixels.row_step);
  const double scale = parallel() ? 1 / dot(ray, normal) : -1 / dot(start, normal);
  const auto along = [&](const Vec3& slope) { return scale * Linear{slope, -dot(slope, start)}; };
  return {along(cross(pixels.row_step, ray)), along(cross(ray, pixels.column_step)),
          parallel() ? Linear{{}, 1} : along(normal)};
}

double View::source_angle() const {
  return wrap(parallel() ? radians(rtk_.gantry) : std::atan2(vectors_.source.x, vectors_.source.z));
}

std::vector<double> Geometry::source_angles() const {
  std::vector<double> angles(views.size());
  std::ranges::transform(views, angles.begin(), &View::source_angle);
  return angles;
}

Geometry circular_geometry(const RtkView& first, int64_t count, double arc) {
  Geometry geometry;
  RtkView view = first;
  view.out_of_plane = wrap(view.out_of_plane, 360);
  view.in_plane = wrap(view.in_plane, 360);
  for (int64_t index = 0; index < count; ++index) {
    view.gantry = wrap(first.gantry + static_cast<double>(index) * arc / static_cast<double>(count), 360);
    geometry.views.emplace_back(view);
  }
  return geometry;
}

Geometry geometry_at(RtkView view, std::span<const double> angles) {
  Geometry geometry;
  for (const double angle : angles) {
    view.gantry = wrap(angle, 360);
    geometry.views.emplace_back(view);
  }
  return geometry;
}

void make_helix(Geometry& geometry, double rise) {
  double place = -static_cast<double>(geometry.views.size() - 1) / 2;
  geometry.change_parameters([&](RtkView& view) {
    const Vec3 shift = view.rotation() * Vec3{0, place++ * rise, 0};
    view.offset_x += shift.x, view.offset_y += shift.y;
    if (!view.parallel()) view.source_x += shift.x, view.source_y += shift.y, view.sid += shift.z;
  });
}

bool has_rigid_detector(const Geometry& geometry, const Grid& detector) {
  constexpr double most_pixels = 0.05;  // By which the outermost pixel may be misplaced.
  const double tolerance = 2 * most_pixels / static_cast<double>(std::max(detector.size[0], detector.size[1]));
  return std::ranges::all_of(geometry.views, [&](const View& view) {
    const Vec3 &u = view.vectors().u, &v = view.vectors().v;
    return std::max({std::abs(norm(u) - 1), std::abs(norm(v) - 1), std::abs(dot(u, v))}) < tolerance;
  });
}

Grid centred_detector(const Size3& size, const Vec3& pixel_size) {
  Grid detector = centred_grid({size[0], size[1], 1}, pixel_size);
  detector.size = size;
  return detector;
}

void check_distances(const Geometry& geometry) {
  for (const View& view : geometry.views) {
    if (view.parallel() || view.rtk().sid * view.rtk().sdd > 0) continue;
    throw InputError(
        "the geometry has a source-to-isocentre distance of {} and a source-to-detector distance of {}; give both, "
        "with the same sign",
        view.rtk().sid, view.rtk().sdd);
  }
}

void check_detector(const Grid& detector) {
  constexpr double length_tolerance = 2e-3, least_sine = 0.5;  // Headers round their numbers, and pixels may be skewed.
  const Vec3 across = detector.direction.column(0), down = detector.direction.column(1);
  const auto is_unit = [](const Vec3& axis) { return std::abs(std::hypot(axis.x, axis.y) - 1) < length_tolerance; };
  if (is_unit(across) && is_unit(down) && std::abs(cross(across, down).z) >= least_sine) return;
  throw InputError(
      "the projections' direction matrix takes their rows or columns out of the detector's plane, or scales them; set "
      "it with --newdirection 1,0,0,0,1,0,0,0,1");
}

ViewRays rays_of(const Geometry& geometry, int64_t view, const Grid& detector) {
  ViewRays rays = geometry.views[view].rays(detector);
  const ViewVectors& vectors = geometry.views[view].vectors();
  rays.cylinder = {geometry.cylinder_radius, normalised(vectors.u), vectors.normal()};
  return rays;
}

Interval heights_of(const Grid& volume, const Box& box) {
  Interval heights;
  each_corner(to_vector({box[0].begin, box[1].begin, box[2].begin}),
              to_vector({box[0].end - 1, box[1].end - 1, box[2].end - 1}),
              [&](const Vec3& index) { heights.add(volume.position(index).y); });
  return heights;
}

Vec3 nearest_to_axis(const Ray& ray) {
  const Vec3 level{ray.direction.x, 0, ray.direction.z};
  return ray.origin - dot(ray.origin, level) / std::max(dot(level, level), 1e-12) * ray.direction;
}

bool is_seen(const Geometry& geometry, const Grid& detector, const Grid& volume) {
  constexpr int side = 9, most_views = 4096;  // A sample of side³ points and of views bounds the time.
  const Vec3 last_voxel = last_index(volume), size = to_vector(detector.size);
  std::vector<Vec3> points(1);
  for (int at = 0; at < side * side * side; ++at) {
    Vec3 index = to_vector({at % side, at / side % side, at / side / side});
    for (int axis = 0; axis < 3; ++axis) index[axis] = index[axis] / (side - 1) * (last_voxel[axis] + 1) - 0.5;
    points.push_back(volume.position(index));
  }
  return std::ranges::any_of(spread_over(std::ssize(geometry.views), most_views), [&](int64_t number) {
    const View& view = geometry.views[number];
    if (!view.parallel() && view.rtk().sid == 0) return true;  // It has no depth to measure by.
    // A narrow beam may pass between those points, so the one nearest to where it passes the isocentre counts too.
    const Ray middle = middle_ray(rays_of(geometry, number, detector), detector);
    Vec3 index =
        volume.to_index() * (middle.origin - dot(middle.origin, middle.direction) * middle.direction - volume.origin);
    for (int axis = 0; axis < 3; ++axis) index[axis] = std::clamp(index[axis], -0.5, last_voxel[axis] + 0.5);
    points.front() = volume.position(index);
    const PixelMap map = view.pixel_map(detector);
    return std::ranges::any_of(points, [&](const Vec3& point) {
      const double depth = map.w(point), column = map.u(point) / depth, row = map.v(point) / depth;
      // A cylinder reaches further to the sides than the flat detector that the map assumes.
      return depth > 0 && depth < 2 && row > -1 && row < size.y &&
             ((column > -1 && column < size.x) || geometry.cylinder_radius != 0);
    });
  });
}

void check_seen(const Geometry& geometry, const Grid& detector, const Grid& volume) {
  if (!is_seen(geometry, detector, volume)) throw InputError(unseen_volume);
}

}  // namespace twinvox::ct

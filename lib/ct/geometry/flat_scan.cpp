#include "ct/geometry/flat_scan.h"

#include "core/error.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/detector_map.h"

namespace twinvox::ct {
namespace {

/// A plane cannot hold rays that graze it. This lets them lean by 70 degrees.
constexpr double least_facing_cosine = 0.34;

/// Calls `visit(side, u, v)` for the ends and the middle of each edge of the measured detector, with where their rays
/// meet the plane of a flat view. The sides are the first and last column, and then the first and last row.
template <typename Visit>
void each_edge_point(const ViewRays& measured, const Grid& detector, const View& flat, const Visit& visit) {
  const PixelMap map = flat.pixel_map(Grid{});
  const Vec3 last = last_index(detector);
  for (int side = 0; side < 4; ++side) {
    for (const double share : {0.0, 0.5, 1.0}) {
      const double end = side % 2;
      const Ray ray =
          side < 2 ? measured.through(end * last.x, share * last.y) : measured.through(share * last.x, end * last.y);
      const double depth = map.w(ray.origin);
      if (!(depth > 0 && std::abs(dot(ray.direction, flat.vectors().normal())) > least_facing_cosine))
        throw InputError("the detector spans too wide an angle to be resampled to a flat one; {}", other_methods);
      visit(side, map.u(ray.origin) / depth, map.v(ray.origin) / depth);
    }
  }
}

/// Pixels whose outermost centres lie within half a pixel of the ends.
Grid grid_between(const Interval& u, const Interval& v, const Vec3& spacing, int64_t views) {
  const auto count = [](double pixels) { return std::max(0LL, std::llround(pixels)) + 1; };
  Grid grid = centred_grid({count(u.length() / spacing.x), count(v.length() / spacing.y), views}, spacing);
  grid.origin = grid.origin + Vec3{(u.low + u.high) / 2, (v.low + v.high) / 2, 0};
  return grid;
}

Vec3 tangent_of(const View& view) { return normalised(cross({0, 1, 0}, view.vectors().source)); }

/// Whether FDK's filter and weights suit the detector as it is.
bool faces_its_source(const View& view, const Grid& detector) {
  constexpr double most_skew = 2e-3, least_share = 0.1;  // In radians; and of the normal that lies across the axis.
  const ViewVectors& vectors = view.vectors();
  const Vec3 tangent = tangent_of(view), row = (1 / detector.spacing.x) * view.rays(detector).column_step;
  const Vec3 normal = std::copysign(1, dot(vectors.normal(), vectors.source)) * vectors.normal();
  return std::min(norm(row - tangent), norm(row + tangent)) < most_skew &&
         std::abs(dot(normalised(vectors.v), tangent)) < most_skew &&
         dot(normal, cross(tangent, {0, 1, 0})) > least_share;
}

void check_cone_of_rays(const Geometry& geometry) {
  // As far as the source may wobble: each view is weighted as if all had its own tilt and radius.
  constexpr double most_wobble_degrees = 2, most_radius_ratio = 1.05, steepest_degrees = 85;
  Interval tilts, radii;
  for (const View& view : geometry.views) {
    tilts.add(degrees(elevation_of(view)));
    radii.add(view.parallel() ? 1 : distance_from_axis(view.vectors().source));
  }
  if (tilts.largest_size() > steepest_degrees)
    throw InputError("the rays are tilted so far that they run along the rotation axis; {}", other_methods);
  if (tilts.length() > most_wobble_degrees) {
    throw InputError(
        "the orbit is not a circle about the y axis: the rays' tilt changes from {:.3g} to {:.3g} degrees, and in "
        "laminography it is constant; {}",
        tilts.low + 0.0, tilts.high + 0.0, other_methods);
  }
  if (radii.high > most_radius_ratio * radii.low) {
    throw InputError("the tilted orbit is not a circle: the source lies from {:.4g} to {:.4g} from the axis; {}",
                     radii.low, radii.high, other_methods);
  }
}

/// A detector through the origin that holds every measured ray, with pixels as fine as the measured ones are there.
void face_the_source(FlatScan& scan) {
  const auto& [geometry, detector] = scan.measured.emplace(scan.geometry, scan.detector);
  scan.geometry.cylinder_radius = 0;
  Interval u, v;
  Vec3 spacing{HUGE_VAL, HUGE_VAL, 1};
  for (int64_t index = 0; index < std::ssize(geometry.views); ++index) {
    View& view = scan.geometry.views[index];
    const Vec3 source = view.vectors().source, tangent = tangent_of(view), up = cross(normalised(source), tangent);
    view = View({source, {}, tangent, up, view.parallel()});
    each_edge_point(rays_of(geometry, index, detector), detector, view,
                    [&](int /*side*/, double at_u, double at_v) { u.add(at_u), v.add(at_v); });
    const DetectorMap map(geometry, index, detector);
    const double step = 1e-3 * detector.spacing.x;
    spacing.x = std::min(spacing.x, step / norm(map.pixel(step * tangent) - map.pixel({})));
    spacing.y = std::min(spacing.y, step / norm(map.pixel(step * up) - map.pixel({})));
  }
  scan.detector = grid_between(u, v, spacing, detector.size[2]);
}

}  // namespace

FlatScan flat_circle(const Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius == 0) return {geometry, detector};
  check_detector(detector);
  check_distances(geometry);
  if (std::abs(detector.direction.column(0).y) > 1e-6 || std::abs(detector.direction.column(1).x) > 1e-6) {
    throw InputError("the rows of the cylindrical detector do not run round it; check --newdirection, or else {}",
                     other_methods);
  }
  // The plane gets the part that is measured in every view, so that weights fall to zero on real pixels.
  std::array<Interval, 4> sides;
  for (int64_t view = 0; view < std::ssize(geometry.views); ++view) {
    each_edge_point(rays_of(geometry, view, detector), detector, geometry.views[view],
                    [&](int side, double u, double v) { sides[side].add(side < 2 ? u : v); });
  }
  const auto between = [](const Interval& one, const Interval& other) {
    return Interval{std::min(one.high, other.high), std::max(one.low, other.low)};
  };
  return {{geometry.views},
          grid_between(between(sides[0], sides[1]), between(sides[2], sides[3]), detector.spacing, detector.size[2]),
          FlatScan::Measured{geometry, detector}};
}

FlatScan flat_laminography(const Geometry& geometry, const Grid& detector) {
  check_detector(detector);
  FlatScan scan{.geometry = geometry, .detector = detector, .is_laminography = true};
  const auto count = std::ssize(geometry.views);
  for (int64_t view = 0; view < count; ++view) {
    scan.origin_height +=
        nearest_to_axis(middle_ray(rays_of(geometry, view, detector), detector)).y / static_cast<double>(count);
  }
  // A cylinder touches its plane at a place that depends on the origin.
  if (geometry.cylinder_radius != 0) scan.origin_height = 0;
  for (View& view : scan.geometry.views) {
    ViewVectors vectors = view.vectors();
    vectors.detector.y -= scan.origin_height;
    if (!vectors.parallel) vectors.source.y -= scan.origin_height;
    view = View(vectors);
  }
  check_cone_of_rays(scan.geometry);
  const auto suits = [&](const View& view) { return faces_its_source(view, detector); };
  if (geometry.cylinder_radius != 0 || !std::ranges::all_of(scan.geometry.views, suits)) face_the_source(scan);
  return scan;
}

}  // namespace twinvox::ct

#include "ct/geometry/circular_scan.h"

#include "core/error.h"

namespace twinvox::ct {
namespace {

// A roll or a tilt of a degrees costs an elongated object 1 − cos a of its density: 0.4% at 5, and 1.5% at 10.
constexpr double harmless_degrees = 5 + 1e-6, most_degrees = 10 + 1e-6;
// Travel along the axis, in detector heights. A gantry's sag and a panel's jitter are far smaller.
constexpr double helix_heights = 0.2, harmless_heights = 0.5;

template <typename Measure>
Interval over_views(const Geometry& geometry, const Measure& measure) {
  Interval interval;
  for (int64_t view = 0; view < std::ssize(geometry.views); ++view) interval.add(measure(view));
  return interval;
}

/// The angle in degrees by which every ray of some view leans. Offsets can tilt the rays as well as OutOfPlaneAngle.
double least_elevation(const Geometry& geometry, const Grid& detector) {
  const Vec3 last = last_index(detector);
  const Interval elevations = over_views(geometry, [&](int64_t view) {
    const ViewRays rays = rays_of(geometry, view, detector);
    const double first = rays.through(last.x / 2, 0).direction.y, other = rays.through(last.x / 2, last.y).direction.y;
    return first * other <= 0 ? 0 : degrees(std::asin(std::min({std::abs(first), std::abs(other), 1.0})));
  });
  return elevations.high;
}

/// Whether a volume lies within `reach` of each of the heights, which is less on the side of the source.
bool lies_within(const Grid& volume, const Interval& heights, double reach, const View& view) {
  bool is_within = true;
  each_corner({}, last_index(volume), [&](const Vec3& index) {
    const Vec3 corner = volume.position(index);
    const double depth = view.parallel() ? 1 : 1 - distance_from_axis(corner) / std::abs(view.rtk().sid);
    is_within = is_within && std::max(corner.y - heights.low, heights.high - corner.y) <= depth * reach;
  });
  return is_within;
}

/// How far the views move along the axis. All zero if every view sees all of the volume.
struct Travel {
  double seen = 0, source = 0;
  double height = 0;  ///< Of the detector, as seen at the axis.
};

Travel travel_of(const Geometry& geometry, const Grid& detector, const std::optional<Grid>& volume) {
  const Vec3 size = to_vector(detector.size);
  const Interval seen = over_views(geometry, [&](int64_t view) {
    return nearest_to_axis(middle_ray(rays_of(geometry, view, detector), detector)).y;
  });
  const Interval sources = over_views(geometry, [&](int64_t view) { return geometry.views[view].vectors().source.y; });
  const double height = size.y * detector.spacing.y / geometry.magnification();
  if (volume && lies_within(*volume, seen, height / 2, geometry.views.front())) return {};
  return {seen.length(), sources.length(), height};
}

void check_radius(const Geometry& geometry, Findings& findings) {
  if (geometry.parallel()) return;
  constexpr double harmless_ratio = 1.25, most_ratio = 2;  // Of the source's greatest distance to its least.
  const Interval radii =
      over_views(geometry, [&](int64_t view) { return distance_from_axis(geometry.views[view].vectors().source); });
  const std::string radius = fmt::format(
      "the orbit is not a circle: the source lies from {:.4g} to {:.4g} from the axis", radii.low, radii.high);
  if (radii.high > most_ratio * radii.low) throw InputError("{}; {}", radius, other_methods);
  if (radii.high > harmless_ratio * radii.low) findings.warn("{}, so expect shading; {}", radius, other_methods);
}

}  // namespace

Interval tilts_of(const Geometry& geometry) {
  return over_views(geometry, [&](int64_t view) {
    return degrees(std::asin(std::sin(radians(geometry.views[view].rtk().out_of_plane))));
  });
}

bool has_other_axis(const Geometry& geometry) {
  const Interval tilts = tilts_of(geometry);
  return std::min(tilts.largest_size(), tilts.length()) > most_degrees;
}

OrbitKind kind_of_orbit(const Geometry& geometry, const Grid& detector, const std::optional<Grid>& volume) {
  const Interval tilts = tilts_of(geometry);
  if (has_other_axis(geometry)) {
    throw InputError(
        "the orbit is not a circle about the y axis: the tilt (OutOfPlaneAngle) changes from {:.3g} to {:.3g} degrees. "
        "Describe the scan with y as its rotation axis; otherwise {}",
        tilts.low + 0.0, tilts.high + 0.0, other_methods);
  }
  const auto [seen, source, height] = travel_of(geometry, detector, volume);
  if (geometry.parallel() ? seen > height : std::min(seen, source) > helix_heights * height) return OrbitKind::helix;
  return tilts.largest_size() > most_degrees || least_elevation(geometry, detector) > 2 * most_degrees
             ? OrbitKind::laminography
             : OrbitKind::circle;
}

void check_circular_orbit(const Geometry& geometry, const Grid& detector, const std::optional<Grid>& volume,
                          Findings& findings) {
  const double tilt = tilts_of(geometry).largest_size(), elevation = least_elevation(geometry, detector);
  if (tilt > harmless_degrees) {
    findings.warn(
        "the rays are tilted {:.3g} degrees out of the orbit's plane (OutOfPlaneAngle), so densities may be off by a "
        "few percent; {}",
        tilt, other_methods);
  }
  if (const Travel travel = travel_of(geometry, detector, volume); travel.seen > harmless_heights * travel.height) {
    findings.warn(
        "the views travel {:.4g} along the rotation axis, of which the detector sees {:.4g}; only the slices that "
        "every "
        "view sees are right",
        travel.seen, travel.height);
  }
  if (tilt <= harmless_degrees && elevation > harmless_degrees) {
    const double usual = degrees(std::asin(std::abs(middle_ray(rays_of(geometry, 0, detector), detector).direction.y)));
    findings.warn(
        "every ray is tilted at least {:.3g} degrees out of the orbit's plane, so densities may be {}. Check "
        "SourceOffsetY, ProjectionOffsetY and the projections' origin",
        elevation, usual > 2 * most_degrees ? "far too low, as in laminography" : "off by a few percent");
  }
  check_radius(geometry, findings);
}

std::optional<std::string> check_roll(const Geometry& geometry, const Grid& detector) {
  const auto row_of = [&](int64_t view) { return level_grid(geometry.views[view], detector).direction.column(0); };
  const double way = std::copysign(1, row_of(0).x);
  const Interval rolls = over_views(geometry, [&](int64_t view) {
    const Vec3 row = row_of(view);
    return degrees(std::atan2(std::abs(row.y), way * row.x));
  });
  if (rolls.high <= harmless_degrees) return std::nullopt;
  const std::string roll = fmt::format(
      "the detector's roll (InPlaneAngle) turns its rows {:.3g} degrees from the way across the axis", rolls.high);
  if (rolls.high > most_degrees) throw InputError("{}, and the limit is {:.0f}; {}", roll, most_degrees, other_methods);
  return fmt::format("{}, so densities may be up to 2% low; {}", roll, other_methods);
}

}  // namespace twinvox::ct

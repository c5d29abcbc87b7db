#include "ct/geometry/field_of_view.h"

#include <Eigen/LU>
#include <ranges>

#include "core/error.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/flat_scan.h"
#include "ct/geometry/helix.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

/// The side of the line from `source` through `edge` on which `inside` lies.
HalfPlane side_of(const Vec3& source, const Vec3& edge, const Vec3& inside) {
  Vec3 normal = normalised(cross({0, 1, 0}, edge - source));
  if (dot(normal, inside - edge) < 0) normal = -1 * normal;
  return {normal.x, normal.z, -dot(normal, source)};
}

/// Nothing for views that travel in another way, or turn too little; these may still have some slices in common.
std::optional<Helix> helix_if_any(const Geometry& geometry, const Grid& detector, std::string& why_not) {
  try {
    return Helix(geometry, detector);
  } catch (const InputError& error) {
    why_not = error.what();
    return std::nullopt;
  }
}

/// The constraint on (x, z, radius) is row · unknowns ≤ distance.
Eigen::RowVector3d row_of(const HalfPlane& plane) { return {-plane.normal_x, -plane.normal_z, 1}; }

}  // namespace

// A linear programme in three unknowns, solved by the dual simplex method: keep the circle that touches three
// half-planes, and trade one of them for the half-plane that it crosses most.
Circle largest_circle_within(std::span<const HalfPlane> half_planes) {
  constexpr double rounding = 1e-9;
  constexpr int most_exchanges = 1000;  // Against cycling among ties.
  double scale = rounding;
  for (const HalfPlane& plane : half_planes) scale = std::max(scale, std::abs(plane.distance));
  const double sine = std::sqrt(0.75);  // It starts from a triangle far larger than the answer.
  Eigen::Matrix3d rows{{-1, 0, 1}, {0.5, -sine, 1}, {0.5, sine, 1}};
  Eigen::Vector3d distances = Eigen::Vector3d::Constant(1e4 * scale), circle;
  for (int exchange = 0; exchange < most_exchanges; ++exchange) {
    const Eigen::Matrix3d inverse = rows.inverse();
    circle = inverse * distances;
    const auto crossing = [&](const HalfPlane& plane) { return row_of(plane).dot(circle) - plane.distance; };
    const HalfPlane& worst = *std::ranges::max_element(half_planes, {}, crossing);
    if (crossing(worst) < rounding * scale) break;
    const Eigen::RowVector3d shares = row_of(worst) * inverse;
    const auto ratio = [&](int k) { return shares[k] > rounding ? inverse(2, k) / shares[k] : HUGE_VAL; };
    const int leaving = std::ranges::min({0, 1, 2}, {}, ratio);
    rows.row(leaving) = row_of(worst), distances[leaving] = worst.distance;
  }
  return {circle[0], circle[1], circle[2]};
}

FieldOfView field_of_view(const Geometry& geometry, const Grid& detector) {
  std::vector<HalfPlane> low, high;
  const Vec3 corner = last_index(detector);
  for (const View& view : geometry.views) {
    const View level = level_view(view);
    const ViewRays rays = view.rays(detector);
    const Vec3 &source = rays.source, across = normalised(cross({0, 1, 0}, source));
    for (const double row : {0.0, corner.y}) {
      Vec3 first = rays.pixel(0, row), last = rays.pixel(corner.x, row);
      if (dot(last - first, level.vectors().u) < 0) std::swap(first, last);
      low.push_back(side_of(source, first, last));
      high.push_back(side_of(source, last, first));
    }
    const auto add_jaw = [&](double opening, double side) {
      if (opening == open_jaw) return;
      const Vec3 edge = side * opening * across;
      (side * level.handedness() < 0 ? low : high).push_back(side_of(source, edge, edge - side * across));
    };
    add_jaw(view.rtk().jaw_u_low, -1);
    add_jaw(view.rtk().jaw_u_high, 1);
  }
  std::vector<HalfPlane> both = low;
  both.insert(both.end(), high.begin(), high.end());
  return {largest_circle_within(low), largest_circle_within(high), largest_circle_within(both)};
}

SeenRegion::SeenRegion(const Geometry& geometry, const Grid& detector, bool half_fan) {
  std::string why_empty = "no point is seen by every view; check the detector's offsets and its origin (--neworigin)";
  const OrbitKind kind = kind_of_orbit(geometry, detector, std::nullopt);
  if (kind == OrbitKind::laminography) {
    bound_laminography(flat_laminography(geometry, detector));
  } else if (const auto helix = kind == OrbitKind::helix ? helix_if_any(geometry, detector, why_empty) : std::nullopt) {
    bound_helix(*helix);
    why_empty =
        "the helix is too short for its pitch to measure any slice from every direction; give the volume's grid";
  } else {
    const FlatScan flat = flat_circle(geometry, detector);
    bound_circle(flat.geometry, flat.detector, half_fan);
  }
  if (!(circle_.radius > 0 && high_ > low_)) throw InputError("{}", why_empty);
}

void SeenRegion::bound_helix(const Helix& helix) {
  const Helix::Ends ends = helix.ends();
  circle_.radius = helix.reach().low;
  low_ = ends.heights.low, high_ = ends.heights.high;
  cones_ = {{-low_, 1, ends.low_slope}, {high_, -1, ends.high_slope}};
  pixel_ = helix.wedges().spacing.x;
}

// The plane through the source and an edge of the detector sweeps out a cone as it turns.
void SeenRegion::bound_laminography(const FlatScan& scan) {
  constexpr int most_views = 90;  // Their cones differ only if the detector does not turn with the source.
  const Geometry& geometry = scan.measured ? scan.measured->geometry : scan.geometry;
  const Grid& detector = scan.measured ? scan.measured->detector : scan.detector;
  pixel_ = scan.detector.spacing.x / scan.geometry.magnification();
  const Vec3 last = last_index(detector);
  for (const int64_t view : spread_over(std::ssize(geometry.views), most_views)) {
    const ViewRays rays = rays_of(geometry, view, detector);
    const std::array corners{rays.through(0, 0), rays.through(last.x, 0), rays.through(last.x, last.y),
                             rays.through(0, last.y)};
    for (int edge = 0; edge < 4; ++edge) {
      const Vec3& start = corners[edge].origin;
      Vec3 normal = normalised(cross(corners[edge].direction, corners[(edge + 1) % 4].origin - start));
      if (dot(normal, corners[(edge + 2) % 4].origin - start) < 0) normal = -1 * normal;
      const Cone cone{-dot(normal, start) - normal.y * scan.origin_height, normal.y, distance_from_axis(normal)};
      const auto is_same = [&](const Cone& other) {
        return std::abs(other.offset - cone.offset) < 1e-3 * pixel_ && std::abs(other.per_height - normal.y) < 1e-6;
      };
      if (std::ranges::none_of(cones_, is_same)) cones_.push_back(cone);
    }
  }
  for (const Cone& cone : cones_) {
    if (cone.per_height > 0) low_ = std::max(low_, -cone.offset / cone.per_height);
    if (cone.per_height < 0) high_ = std::min(high_, -cone.offset / cone.per_height);
  }
  if (!std::isfinite(high_ - low_))
    throw InputError("the detector looks along the rotation axis, so what it sees has no end; give the volume's grid");
  constexpr int heights = 1000;
  for (int level = 0; level <= heights; ++level) {
    const double height = std::lerp(low_, high_, 1.0 * level / heights);
    double radius = HUGE_VAL;
    for (const Cone& cone : cones_)
      radius = std::min(radius, (cone.offset + cone.per_height * height) / cone.per_radius);
    circle_.radius = std::max(circle_.radius, radius);
  }
}

void SeenRegion::bound_circle(const Geometry& geometry, const Grid& detector, bool half_fan) {
  check_distances(geometry);
  double near_side = HUGE_VAL, far_side = HUGE_VAL;
  for (const View& view : geometry.views) {
    Interval heights;
    for (const double row : {-0.5, last_index(detector).y + 0.5}) heights.add(view.rtk().height_of_row(detector, row));
    low_ = std::max(low_, heights.low);
    high_ = std::min(high_, heights.high);
    const Interval sides = view.rtk().untilted_row(detector, middle_index(detector).y);
    near_side = std::min({near_side, -sides.low, sides.high});
    far_side = std::min(far_side, sides.largest_size());
  }
  const RtkView &first = geometry.views.front().rtk(), &last = geometry.views.back().rtk();
  pixel_ = detector.spacing.x * (last.parallel() ? 1 : last.sid / last.sdd);
  const Orbit orbit(geometry.source_angles());
  half_fan = half_fan && orbit.largest_gap() < short_scan_gap;
  if (geometry.parallel()) {
    circle_.radius = half_fan && near_side > 0 ? far_side : near_side;
  } else if (orbit.arc() < pi) {
    // The fans of a narrow arc share a wedge without end, so only the axis can be the centre.
    circle_.radius = std::abs(first.sid) * std::sin(first.fan_angle(near_side));
  } else {
    const FieldOfView circles = field_of_view(geometry, detector);
    circle_ =
        half_fan && near_side > 0 ? std::ranges::max({circles.low, circles.high}, {}, &Circle::radius) : circles.both;
  }
  const double taper = geometry.parallel() ? 0 : 1 / std::abs(first.sid);
  cones_ = {{-low_, 1, taper * std::abs(low_)}, {high_, -1, taper * std::abs(high_)}};
}

double SeenRegion::clearance(const Vec3& point) const {
  const double radius = norm({point.x - circle_.x, 0, point.z - circle_.z});
  double least = circle_.radius - radius;
  for (const Cone& cone : cones_)
    least = std::min(least, cone.offset + cone.per_height * point.y - cone.per_radius * radius);
  return least;
}

Range SeenRegion::part_of_line(const Vec3& start, const Vec3& step, Range indices) const {
  const auto at = [&](int64_t index) { return clearance(start + static_cast<double>(index) * step); };
  const auto end_of = [](int64_t begin, int64_t end, const auto& holds) {
    const auto candidates = std::views::iota(begin, end);
    return begin + static_cast<int64_t>(std::ranges::partition_point(candidates, holds) - candidates.begin());
  };
  int64_t inside = indices.begin + indices.size() / 2;
  if (at(inside) < 0)
    inside = end_of(indices.begin, indices.end - 1, [&](int64_t index) { return at(index) < at(index + 1); });
  if (at(inside) < 0) return {inside, inside};
  return {end_of(indices.begin, inside, [&](int64_t index) { return at(index) < 0; }),
          end_of(inside, indices.end, [&](int64_t index) { return at(index) >= 0; })};
}

Grid SeenRegion::grid(const std::optional<Size3>& size, const std::optional<Vec3>& spacing,
                      const Mat3& to_frame) const {
  Vec3 extent = to_frame * Vec3{2 * circle_.radius, high_ - low_, 2 * circle_.radius};
  for (int axis = 0; axis < 3; ++axis) extent[axis] = std::abs(extent[axis]);
  Vec3 step = spacing.value_or(Vec3{pixel_, pixel_, pixel_});
  if (size) {
    const Vec3 count = to_vector(*size);
    step = std::max({extent.x / count.x, extent.y / count.y, extent.z / count.z}) * Vec3{1, 1, 1};
  }
  Size3 needed{};
  for (int axis = 0; axis < 3; ++axis)
    needed[axis] = std::llround(std::clamp(std::ceil(extent[axis] / step[axis] - 1e-6), 1.0, 1e12));
  Grid fitted = centred_grid(size.value_or(needed), step);
  fitted.origin = fitted.origin + to_frame * Vec3{circle_.x, (low_ + high_) / 2, circle_.z};
  return fitted;
}

}  // namespace twinvox::ct

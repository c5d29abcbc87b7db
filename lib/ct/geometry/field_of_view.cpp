#include "ct/geometry/field_of_view.h"

#include <array>

namespace twinvox::ct {
namespace {

/// The side of the line from `source` through `edge` on which `inside` lies.
HalfPlane side_of(const Vec3& source, const Vec3& edge, const Vec3& inside) {
  Vec3 normal = cross({0, 1, 0}, edge - source);
  normal = (dot(normal, inside - edge) < 0 ? -1 : 1) / norm(normal) * normal;
  return {normal.x, normal.z, -dot(normal, source)};
}

/// The constraint on (x, z, radius) is row · unknowns ≤ distance.
Vec3 row_of(const HalfPlane& plane) { return {-plane.normal_x, -plane.normal_z, 1}; }

}  // namespace

// A linear programme in three unknowns, solved by the dual simplex method: keep the circle that touches three
// half-planes, and trade one of them for the half-plane that it crosses most.
Circle largest_circle_within(std::span<const HalfPlane> half_planes) {
  double scale = 1e-9;
  for (const HalfPlane& plane : half_planes) scale = std::max(scale, std::abs(plane.distance));
  const double far = 1e4 * scale, sine = std::sqrt(0.75);
  std::array<HalfPlane, 3> touching{{{1, 0, far}, {-0.5, sine, far}, {-0.5, -sine, far}}};
  Vec3 circle;
  for (int exchange = 0; exchange < 1000; ++exchange) {
    const Mat3 rows{{row_of(touching[0]), row_of(touching[1]), row_of(touching[2])}};
    std::array<Vec3, 3> inverse_columns;
    circle = {};
    for (int k = 0; k < 3; ++k) {
      inverse_columns[k] = 1 / determinant(rows) * cross(rows.rows[(k + 1) % 3], rows.rows[(k + 2) % 3]);
      circle = circle + touching[k].distance * inverse_columns[k];
    }
    const auto crossing = [&](const HalfPlane& plane) { return dot(row_of(plane), circle) - plane.distance; };
    const HalfPlane& worst = *std::ranges::max_element(half_planes, {}, crossing);
    if (crossing(worst) < 1e-9 * scale) break;
    const auto ratio = [&](const Vec3& column) {
      const double share = dot(row_of(worst), column);
      return share > 1e-9 ? column.z / share : std::numeric_limits<double>::infinity();
    };
    touching[std::ranges::min_element(inverse_columns, {}, ratio) - inverse_columns.begin()] = worst;
  }
  return {circle.x, circle.y, circle.z};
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

}  // namespace twinvox::ct

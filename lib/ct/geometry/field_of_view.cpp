#include "ct/geometry/field_of_view.h"

#include <Eigen/LU>

namespace twinvox::ct {
namespace {

/// The side of the line from `source` through `edge` on which `inside` lies.
HalfPlane side_of(const Vec3& source, const Vec3& edge, const Vec3& inside) {
  Vec3 normal = normalised(cross({0, 1, 0}, edge - source));
  if (dot(normal, inside - edge) < 0) normal = -1 * normal;
  return {normal.x, normal.z, -dot(normal, source)};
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

}  // namespace twinvox::ct

#include "ct/geometry/detector_map.h"

namespace twinvox::ct {

DetectorMap::DetectorMap(const Geometry& geometry, int64_t view, const Grid& detector)
    : rays_(rays_of(geometry, view, detector)), flat_(geometry.views[view].pixel_map(detector)) {}

Vec3 DetectorMap::homogeneous(const Vec3& point) const {
  const Vec3 at = rays_.cylinder.radius == 0 ? point : unrolled(point);
  return {flat_.u(at), flat_.v(at), flat_.w(at)};
}

Vec3 DetectorMap::unrolled(const Vec3& point) const {
  const auto& [radius, tangent, normal] = rays_.cylinder;
  const Vec3 ray = rays_.parallel ? rays_.source : point - rays_.source;
  // In radii from the cylinder's axis, its surface is (sine, cosine).
  const Vec3 start{dot(point, tangent) / radius, 1 - dot(point - rays_.first_pixel, normal) / radius, 0};
  const Vec3 way{dot(ray, tangent) / radius, -dot(ray, normal) / radius, 0};
  const double nearest = -dot(start, way) / dot(way, way);
  const double half_chord = std::sqrt(std::max(0.0, nearest * nearest + (1 - dot(start, start)) / dot(way, way)));
  const double along = nearest + std::copysign(half_chord, way.y);
  const Vec3 met = start + along * way;
  return point + along * ray + radius * ((std::atan2(met.x, met.y) - met.x) * tangent - (1 - met.y) * normal);
}

}  // namespace twinvox::ct

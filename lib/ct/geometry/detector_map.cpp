#include "ct/geometry/detector_map.h"

namespace twinvox::ct {

DetectorMap::DetectorMap(const Geometry& geometry, int64_t view, const Grid& detector)
    : rays_(rays_of(geometry, view, detector)),
      flat_(geometry.views[view].pixel_map(detector)),
      finder_(finder_of(rays_)) {}

Vec3 DetectorMap::homogeneous(const Vec3& point) const {
  if (rays_.cylinder.radius == 0) return {flat_.u(point), flat_.v(point), flat_.w(point)};
  const ShadowFinder::Place place = finder_.place_of(rays_, point);
  return {place.index[0], place.index[1], 1};
}

}  // namespace twinvox::ct

#include "ct/geometry/visibility.h"

#include "core/error.h"

namespace twinvox::ct {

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
    const Ray middle = rays_of(geometry, number, detector).through((size.x - 1) / 2, (size.y - 1) / 2);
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

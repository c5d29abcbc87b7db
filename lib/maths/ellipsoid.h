#pragma once

#include "core/vector.h"

namespace twinvox {

struct Ellipsoid {
  Vec3 centre;
  Mat3 to_unit_sphere;
  double density = 0;
};

struct Ray {
  Vec3 origin;
  Vec3 direction;
};

/// The rays of one view. Positions are in the view's rotated frame.
struct ViewRays {
  Mat3 to_world;
  Vec3 source;
  Vec3 first_pixel, column_step, row_step;  ///< On the flat or unrolled detector.
  double cylinder_radius = 0;
  bool parallel = false;

  TWINVOX_HOST_DEVICE Ray through(double column, double row) const {
    Vec3 pixel = first_pixel + column * column_step + row * row_step;
    if (cylinder_radius != 0) {
      const double angle = pixel.x / cylinder_radius;
      pixel = {cylinder_radius * std::sin(angle), pixel.y, pixel.z + cylinder_radius * (1 - std::cos(angle))};
    }
    const Vec3 along = parallel ? Vec3{0, 0, -1} : pixel - source;
    return {to_world * pixel, (1 / norm(along)) * (to_world * along)};
  }
};

TWINVOX_HOST_DEVICE double density_at(const Ellipsoid* shapes, int count, const Vec3& point) {
  double density = 0;
  for (int index = 0; index < count; ++index) {
    const Vec3 unit = shapes[index].to_unit_sphere * (point - shapes[index].centre);
    if (dot(unit, unit) <= 1) density += shapes[index].density;
  }
  return density;
}

TWINVOX_HOST_DEVICE double line_integral(const Ellipsoid* shapes, int count, const Ray& ray) {
  double integral = 0;
  for (int index = 0; index < count; ++index) {
    const Vec3 origin = shapes[index].to_unit_sphere * (ray.origin - shapes[index].centre);
    const Vec3 direction = shapes[index].to_unit_sphere * ray.direction;
    const Vec3 moment = cross(origin, direction);
    const double speed_squared = dot(direction, direction);
    const double discriminant = speed_squared - dot(moment, moment);
    if (discriminant > 0) integral += shapes[index].density * 2 * std::sqrt(discriminant) / speed_squared;
  }
  return integral;
}

}  // namespace twinvox

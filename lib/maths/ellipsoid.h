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

/// The rays of one view, in the world's frame.
struct ViewRays {
  Vec3 source;                              ///< For a parallel beam, the rays' direction.
  Vec3 first_pixel, column_step, row_step;  ///< On the flat or unrolled detector.
  bool parallel = false;
  /// A cylindrical detector touches the unrolled one where that is nearest to the isocentre, and bends to the normal.
  struct {
    double radius = 0;
    Vec3 tangent, normal;
  } cylinder;

  TWINVOX_HOST_DEVICE Vec3 pixel(double column, double row) const {
    const Vec3 flat = first_pixel + column * column_step + row * row_step;
    if (cylinder.radius == 0) return flat;
    const double angle = dot(flat, cylinder.tangent) / cylinder.radius;
    return flat +
           cylinder.radius * ((std::sin(angle) - angle) * cylinder.tangent + (1 - std::cos(angle)) * cylinder.normal);
  }

  TWINVOX_HOST_DEVICE Ray through(double column, double row) const {
    const Vec3 point = pixel(column, row);
    return {point, normalised(parallel ? source : point - source)};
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

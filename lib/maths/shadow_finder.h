#pragma once

#include "core/affine.h"
#include "maths/ellipsoid.h"

// From a point in the world to the pixels that see it.

namespace twinvox {

/// The indices below `count` that lie within `reach` of a position. They are all of them if either is not a number.
struct IndicesNear {
  template <typename Real>
  TWINVOX_HOST_DEVICE IndicesNear(Real position, Real reach, int64_t count)
      : first(position - reach > 0 ? held(std::ceil(position - reach), count) : 0),
        end(position + reach < static_cast<Real>(count) ? held(std::floor(position + reach) + 1, count) : count) {}

  int64_t first, end;

 private:
  template <typename Real>
  static TWINVOX_HOST_DEVICE int64_t held(Real index, int64_t count) {
    return index <= 0 ? 0 : index < static_cast<Real>(count) ? static_cast<int64_t>(index) : count;
  }
};

/// Which pixels of a view have beams that may touch a voxel. The arrays are for the column and the row.
struct ShadowFinder {
  Vec3 normal;    ///< Of the flat or unrolled detector.
  Vec3 duals[2];  ///< From a step on it to a step in each index.
  /// To first order those pixels lie within reach + reach_per_magnification × magnification of the voxel's own.
  double reach[2] = {}, reach_per_magnification[2] = {};
  double curvature = 0;  ///< The second order adds this share for each pixel of the first.

  struct Place {
    double index[2];
    double magnification;  ///< Negative behind the source.
  };

  /// Where the ray through a point meets the detector; the inverse of ViewRays::pixel().
  TWINVOX_HOST_DEVICE Place place_of(const ViewRays& view, const Vec3& point) const {
    const Vec3 origin = view.parallel ? point : view.source, ray = view.parallel ? view.source : point - view.source;
    const double radius = view.cylinder.radius;
    Vec3 hit = origin - view.first_pixel;
    double times = -dot(hit, normal) / dot(ray, normal);
    if (radius != 0) {
      // In the plane across the cylinder's axis, and from that axis.
      const double x = dot(origin, view.cylinder.tangent), y = dot(hit, view.cylinder.normal) - radius;
      const double dx = dot(ray, view.cylinder.tangent), dy = dot(ray, view.cylinder.normal);
      const double square = dx * dx + dy * dy, moment = x * dy - y * dx;
      const double root = std::sqrt(std::fmax(square * radius * radius - moment * moment, 0.0));
      times = ((dy * radius < 0 ? root : -root) - x * dx - y * dy) / square;
      const double angle = std::atan2((x + times * dx) / radius, -(y + times * dy) / radius);
      hit = hit + (radius * angle - (x + times * dx)) * view.cylinder.tangent;
    }
    hit = hit + times * ray;
    return {{dot(hit, duals[0]), dot(hit, duals[1])}, view.parallel ? 1 : times};
  }
};

/// It knows where points fall on the detector, but not yet how far the beams reach.
inline ShadowFinder finder_of(const ViewRays& view) {
  const Vec3 normal = cross(view.column_step, view.row_step);
  const double scale = 1 / dot(normal, normal);
  return {normal, {scale * cross(view.row_step, normal), scale * cross(normal, view.column_step)}};
}

/// False for a cylindrical detector that bends so far round that a line through the source may meet it twice.
inline bool is_one_to_one(const ViewRays& view, const Size3& stack) {
  if (view.cylinder.radius == 0) return true;
  constexpr double rounding = 1e-3;  // In pixels.
  const ShadowFinder finder = finder_of(view);
  bool finds_all = true;
  // The corners lie furthest round the cylinder.
  each_corner({}, to_vector({stack[0] - 1, stack[1] - 1, 0}), [&](const Vec3& pixel) {
    const ShadowFinder::Place found = finder.place_of(view, view.pixel(pixel.x, pixel.y));
    finds_all = finds_all && std::abs(found.index[0] - pixel.x) + std::abs(found.index[1] - pixel.y) < rounding;
  });
  return finds_all;
}

}  // namespace twinvox

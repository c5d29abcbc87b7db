#pragma once

#include "ct/geometry/geometry.h"
#include "maths/shadow_finder.h"

namespace twinvox::ct {

/// A column of wanted pixels. Their rays pass through start + row × step.
struct PixelColumn {
  Vec3 start, step;
};

/// Finds where the ray through a point meets a view's detector, be it flat or cylindrical. It undoes rays_of().
class DetectorMap {
 public:
  DetectorMap(const Geometry& geometry, int64_t view, const Grid& detector);

  /// The column is x / z, and the row y / z. On a flat detector all three are linear in the point.
  Vec3 homogeneous(const Vec3& point) const;
  /// The column as x, and the row as y. They may lie off the detector.
  Vec3 pixel(const Vec3& point) const {
    const Vec3 found = homogeneous(point);
    return 1 / found.z * found;
  }

 private:
  ViewRays rays_;
  PixelMap flat_;
  ShadowFinder finder_;  // For a cylinder.
};

}  // namespace twinvox::ct

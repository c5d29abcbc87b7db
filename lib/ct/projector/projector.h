#pragma once

#include <vector>

#include "backend/backend.h"
#include "backend/projection.h"
#include "ct/geometry/geometry.h"
#include "ct/projector/other_projectors.h"

namespace twinvox::ct {

/// By default the projector of Joseph (1982) and its transpose; any other pair runs on the host. The views may follow
/// any trajectory. `pixels` holds those that a call names, and no others.
class Projector {
 public:
  /// A GPU gets the whole volume and as many views at a time as the limits allow.
  Projector(Backend& backend, const Limits& limits, const Geometry& geometry, const Grid& detector, const Grid& volume,
            const ProjectorChoice& choice = {});

  void project(Range views, std::span<const float> voxels, std::span<float> pixels) const;
  /// Overwrites the voxels.
  void backproject(Range views, std::span<const float> pixels, std::span<float> voxels) const;

  /// The geometry of some views, without input or output.
  Projection part(Range views) const;
  const ProjectorChoice& choice() const { return choice_; }
  const Grid& volume() const { return volume_; }
  bool shrank_to_fit_device() const { return batch_views_ < std::ssize(rays_); }

 private:
  Backend& backend_;
  ProjectorChoice choice_;
  Grid volume_;
  std::vector<PixelMap> maps_;
  Projection common_;
  std::vector<ViewRays> rays_;
  int64_t view_pixels_, batch_views_;
};

}  // namespace twinvox::ct

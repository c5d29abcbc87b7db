#pragma once

#include <vector>

#include "backend/ct_operations.h"
#include "ct/geometry/geometry.h"
#include "ct/projector/projection_parts.h"

namespace twinvox::ct {

enum class RaySum { joseph, footprint, ray_cast, maximum };
enum class Backprojection { joseph, footprint, ray_cast, voxel_based };

struct ProjectorChoice {
  RaySum forward = RaySum::joseph;
  Backprojection backward = Backprojection::joseph;
  double step = 0;  ///< Between the samples of a ray cast. Zero means the smallest spacing of the voxels.
  /// For each pixel of the scan, where its ray starts and ends: from 0 at the source to 1 at the detector.
  /// Each may be empty, and must outlive the projector. Footprints take neither.
  std::span<const float> near_clip{}, far_clip{};

  bool is_clipped() const { return !near_clip.empty() || !far_clip.empty(); }
  bool is_matched() const {
    return (forward == RaySum::joseph && backward == Backprojection::joseph) ||
           (forward == RaySum::footprint && backward == Backprojection::footprint) ||
           (forward == RaySum::ray_cast && backward == Backprojection::ray_cast);
  }
};

/// By default the projector of Joseph (1982) and its transpose. The footprint pair (maths/footprint.h) also runs on any
/// backend, and the others on the host. The views may follow any trajectory. `pixels` holds those that a call names,
/// and no others.
class Projector {
 public:
  /// The backend gets as much of the volume and as many views at a time as the limits allow. Partners share the work
  /// with it: the views of a projection, and the slices of its transpose.
  Projector(Backend& backend, const Limits& limits, const Geometry& geometry, const Grid& detector, const Grid& volume,
            const ProjectorChoice& choice = {}, std::span<const Partner> partners = {});

  void project(Range views, std::span<const float> voxels, std::span<float> pixels) const;
  /// Overwrites the voxels.
  void backproject(Range views, std::span<const float> pixels, std::span<float> voxels) const;

  /// The same pair for vectors that stay on a GPU. Null on the CPU, and for a pair that only the host has.
  std::unique_ptr<DeviceProjector> on_device() const;
  /// What that holds on the GPU besides the vectors, at most.
  int64_t device_bytes() const;

  /// The geometry of some views, without input or output.
  Projection part(Range views) const;
  const ProjectorChoice& choice() const { return choice_; }
  const Grid& volume() const { return volume_; }
  bool shrank_to_fit_device() const { return !shares_.empty() && !shares_.front().parts.is_whole(); }

 private:
  struct Share {
    Backend& backend;
    ProjectionParts parts;
  };

  PartCost cost_on_gpu(int64_t bytes, int64_t batch_views) const;
  /// On the backends, with Joseph's pair or else with footprints. It overwrites the output.
  void apply(const Projection& task, bool is_joseph) const;
  void apply_share(int64_t number, const Projection& task, bool is_joseph) const;

  Backend& backend_;
  ProjectorChoice choice_;
  Grid volume_;
  std::vector<PixelMap> maps_;
  Projection common_;
  std::vector<ViewRays> rays_;
  std::vector<Share> shares_;  // One for each GPU, or for a host whose memory is short.
  int64_t piece_floats_ = 0;
};

}  // namespace twinvox::ct

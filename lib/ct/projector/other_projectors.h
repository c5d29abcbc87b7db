#pragma once

#include "backend/projection.h"
#include "maths/backprojection.h"

// The projectors that RTK has besides Joseph's pair. They run on the host.

namespace twinvox::ct {

enum class RaySum { joseph, ray_cast, maximum };
enum class Backprojection { joseph, ray_cast, voxel_based };

struct ProjectorChoice {
  RaySum forward = RaySum::joseph;
  Backprojection backward = Backprojection::joseph;
  double step = 0;  ///< Between the samples of a ray cast. Zero means the smallest spacing of the voxels.
  /// For each pixel of the scan, where its ray starts and ends: from 0 at the source to 1 at the detector.
  /// Each may be empty, and must outlive the projector.
  std::span<const float> near_clip{}, far_clip{};

  bool is_clipped() const { return !near_clip.empty() || !far_clip.empty(); }
  bool is_matched() const {
    return (forward == RaySum::joseph && backward == Backprojection::joseph) ||
           (forward == RaySum::ray_cast && backward == Backprojection::ray_cast);
  }
};

/// `first_view` is the place in the scan of the task's first.
void sum_samples(const Projection& task, const ProjectorChoice& choice, int64_t first_view);
/// The transpose of sum_samples().
void spread_samples(const Projection& task, const ProjectorChoice& choice, int64_t first_view);
/// Adds to each voxel what each view shows at its centre, unweighted.
void look_up_voxels(const Projection& task, std::span<const PixelMap> maps, const Grid& volume);

}  // namespace twinvox::ct

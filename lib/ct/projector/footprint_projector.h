#pragma once

#include "backend/buffer.h"
#include "backend/ct_operations.h"

namespace twinvox::ct {

/// The footprint pair (maths/footprint.h) as steps, on any backend.
class FootprintProjector final : public DeviceProjector {
 public:
  /// What the transpose holds besides Projection::table_view_bytes, for the scan or any part of it.
  static int64_t most_beam_bytes(const Projection& scan);

  /// The scan's views must outlive it.
  FootprintProjector(Loops& loops, const Projection& scan);

  void project(Range views, const float* voxels, float* pixels) override;
  void backproject(Range views, float* pixels, float* voxels) override;
  void add_transpose(Range views, const float* pixels, float* voxels) override;

  /// Like CtOperations::apply(), for vectors on the host.
  static void apply(Loops& loops, const Projection& task);

 private:
  BeamStack stack_from(int64_t view) const;
  /// How many of `elements` one launch may take, if all of them make up the work of so many views.
  int64_t per_launch(int64_t elements, int64_t views) const;

  Loops& loops_;
  Projection scan_;
  int64_t voxels_, view_pixels_;
  Buffer<const ViewRays> views_;
  Buffer<ShadowFinder> finders_;  // These two only once the transpose is used.
  Buffer<Beam> beams_;
  int64_t beam_views_ = 0;
  bool tries_all_beams_ = false;  // For each voxel, in a view whose beams have no bounded reach.
};

}  // namespace twinvox::ct

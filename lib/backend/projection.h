#pragma once

#include <span>

#include "core/grid.h"
#include "core/range.h"
#include "maths/joseph.h"

namespace twinvox {

/// One use of the projector, from a volume to a stack of views, or of its transpose, which adds to the volume.
struct Projection {
  /// What a GPU holds for each voxel, at most.
  static constexpr int64_t device_scratch_voxel_bytes = 8, device_voxel_bytes = 4 + device_scratch_voxel_bytes;

  bool transposed = false;
  VoxelFrame frame;
  double longest_step = 0;  ///< No weight is larger.
  std::span<const ViewRays> views;
  Size3 stack{};
  std::span<const float> input;
  std::span<float> output;

  /// What a GPU holds of each view's geometry, at most.
  int64_t table_bytes_per_view() const {
    constexpr int64_t upright_view_bytes = 40, column_bytes = 24;
    return int64_t{sizeof(ViewRays)} + upright_view_bytes + column_bytes * stack[0];
  }
};

/// A scan's projector and its transpose, on Buffers. `pixels` holds the views that a call names, and no others.
class ResidentProjector {
 public:
  virtual ~ResidentProjector() = default;

  virtual void project(Range views, const float* voxels, float* pixels) = 0;
  /// Overwrites the voxels, and may change the pixels.
  virtual void backproject(Range views, float* pixels, float* voxels) = 0;
};

}  // namespace twinvox

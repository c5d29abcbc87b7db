#pragma once

#include <span>

#include "core/grid.h"
#include "maths/joseph.h"

namespace twinvox {

/// One use of the projector, from a volume to a stack of views, or of its transpose, which adds to the volume.
struct Projection {
  /// What a GPU holds for each voxel, at most.
  static constexpr int64_t device_voxel_bytes = 12;

  bool transposed = false;
  VoxelFrame frame;
  double longest_step = 0;  ///< No weight is larger.
  std::span<const ViewRays> views;
  Size3 stack{};
  std::span<const float> input;
  std::span<float> output;

  /// What a GPU holds of each view's geometry, at most.
  int64_t table_bytes_per_view() const { return int64_t{sizeof(ViewRays)} + 40 + 24 * stack[0]; }
};

}  // namespace twinvox

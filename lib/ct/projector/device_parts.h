#pragma once

#include "backend/ct_operations.h"

namespace twinvox::ct {

/// What a GPU holds for each of a projection's parts, in bytes.
struct DeviceCost {
  int64_t voxel = 0, pixel = 0, view = 0;
};

/// Cuts a projection into parts that fit a GPU: into batches of views, and if need be into slabs across the volume's
/// second axis. A slab takes only the views and the band of rows that see it.
class DeviceParts {
 public:
  using Apply = std::function<void(const Projection&)>;

  /// Throws unless one slice and one view fit.
  DeviceParts(const Projection& scan, const DeviceCost& cost, const Limits& limits);

  /// Does a task on the scan's volume and some of its views, by calling `apply` on each part.
  void apply(const Projection& task, const Apply& apply) const;
  bool is_whole() const { return is_whole_; }

 private:
  int64_t views_beside(int64_t slices, int64_t rows) const;
  void apply_to_slab(const Projection& task, Range slices, const Apply& apply) const;

  DeviceCost cost_;
  int64_t bytes_, slice_voxels_, columns_, slab_slices_;
  bool is_whole_;
};

}  // namespace twinvox::ct

#pragma once

#include "backend/ct_operations.h"

namespace twinvox::ct {

/// What a backend holds for a projection's parts, in bytes.
struct PartCost {
  int64_t voxel = 0, pixel = 0, fixed = 0;

  /// For one slice and one view.
  int64_t least(const Projection& scan) const {
    return fixed + voxel * scan.frame.size[0] * scan.frame.size[2] + pixel * scan.stack[0] * scan.stack[1];
  }
};

/// Cuts a projection into parts that fit a backend's memory: into batches of views, and if need be into slabs across
/// the volume's second axis. A slab takes only the views and the band of rows that see it.
class ProjectionParts {
 public:
  using Stream = std::function<void(StreamedProjection)>;

  /// The bytes must be at least the cost's least().
  ProjectionParts(const Projection& scan, const PartCost& cost, int64_t bytes);

  /// Does a task on the scan's volume and some of its views, by calling `stream` on each slab. It overwrites the views
  /// with what `slices` give them, or those slices with the transpose.
  void apply(const Projection& task, Range slices, const Stream& stream) const;
  bool is_whole() const { return is_whole_; }

 private:
  int64_t views_beside(int64_t slices, int64_t rows) const;
  void apply_to_slab(const Projection& task, Range slices, const Stream& stream) const;

  PartCost cost_;
  int64_t bytes_, slice_voxels_, columns_, slab_slices_;
  bool is_whole_;
};

/// Does a streamed task through copies on the host, by calling `apply` on each batch.
void apply_to_copies(const StreamedProjection& task, const std::function<void(const Projection&)>& apply);

}  // namespace twinvox::ct

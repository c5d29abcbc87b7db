#pragma once

#include "backend/buffer.h"
#include "backend/column_layout.h"
#include "core/monitor.h"
#include "core/page_buffer.h"
#include "ct/fdk/helical_problem.h"

namespace twinvox::ct {

/// The most that a HelicalPipeline is asked to hold. A batch is the wedges of some directions, in all half turns.
struct HelicalCapacity {
  int64_t slab_voxels = 0, directions = 1, half_turns = 1;
  int threads = 1;
};

/// Reconstructs one slab of a helix after another. The host rebins and filters a batch, and the backend backprojects
/// it.
class HelicalPipeline {
 public:
  /// What it would allocate.
  static Memory memory(const HelicalProblem& problem, const Source& source, const HelicalCapacity& capacity,
                       Backend& backend);

  /// The problem, the source and the backend must outlive this.
  HelicalPipeline(const HelicalProblem& problem, const Source& source, const HelicalCapacity& capacity,
                  Backend& backend);

  /// The voxels of the slices' box, which last until the next call. The monitor's units are slices.
  std::span<const float> reconstruct(Range slices, Monitor& monitor);

 private:
  /// Rebins and filters consecutive wedges into consecutive slots.
  void load(Range slices, Range wedges, int64_t first_slot, Monitor& monitor);
  void filter(Range rows, Range measured, float* staged, float* scratch, float* filtered) const;
  /// `first_wedge` lies in slot 0, whether or not it is among the `wedges` that are held.
  void backproject(Range slices, Range wedges, int64_t first_wedge, int64_t directions);

  const HelicalProblem& problem_;
  const Source& source_;
  HelicalCapacity capacity_;
  Loops& loops_;
  ColumnLayout layout_;
  PageBuffer scratch_, staged_, filtered_, voxels_;
  std::vector<WedgeColumn> fans_;
  std::vector<float> row_weights_, row_gains_;
  Buffer<float> backend_weights_, backend_filtered_, backend_voxels_;
  Buffer<WedgeColumn> backend_fans_;
  Buffer<WedgeDirection> backend_directions_;
};

}  // namespace twinvox::ct

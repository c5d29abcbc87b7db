#pragma once

#include "core/monitor.h"
#include "ct/iterative/object_extent.h"
#include "operation/sink.h"

namespace twinvox::ct {

/// What becomes of an object that reaches beyond the volume.
enum class Overhang { solved, warned_of, ignored };

/// The voxels that an iterative method solves for: those that were asked for, and margins where the object overhangs.
class SolvedVolume {
 public:
  SolvedVolume(const Grid& wanted, const ObjectExtent& extent, Overhang overhang);

  const Grid& grid() const { return grid_; }
  bool has_margins() const { return samples_in(wanted_) < grid_.samples(); }
  void announce(Monitor& monitor) const;

  /// Moves the wanted voxels from the start of `voxels` to their places, and repeats the outermost in the margins.
  void spread(std::span<float> voxels) const;
  /// Writes the wanted voxels.
  void write(std::span<const float> voxels, const Sink& image) const;

 private:
  Grid grid_;
  Box wanted_;  // Within grid_.
  bool is_too_small_ = false, is_guessed_ = false;
};

}  // namespace twinvox::ct

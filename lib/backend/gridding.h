#pragma once

#include "backend/ct_operations.h"
#include "maths/gridding.h"

namespace twinvox {

/// The Fourier method's tables (see maths/gridding.h), which are the same for every slab.
struct Gridding {
  /// A slab's x or z.
  struct Axis {
    int cells = 0;                  ///< A power of two.
    std::vector<float> correction;  ///< For each voxel, one over the kernel's transform.

    int voxels() const { return static_cast<int>(correction.size()); }
  };

  int period = 0;  ///< Rows are padded with zeros to this power of two, so that no voxel sees them repeat.
  /// For each frequency from 0 to band(), half the response of linear interpolation, over the period.
  std::vector<float> response;
  GriddingKernel kernel;
  Axis x, z;
  std::vector<SpectrumLine> lines;  ///< In the order of their angle_of().
  std::vector<int> view_of_line;

  int views() const { return static_cast<int>(lines.size()); }
  int band() const { return static_cast<int>(response.size()) - 1; }
  /// From −band() to band().
  int line_samples() const { return 2 * band() + 1; }
};

/// From 0 to π.
inline double angle_of(const SpectrumLine& line) { return wrap(std::atan2(double{line.z}, double{line.x}), pi); }

/// How many filtered views a pipeline keeps.
inline int held_views(const FdkCapacity& capacity) {
  return capacity.gridding != nullptr ? capacity.gridding->views() : capacity.batch_views;
}

}  // namespace twinvox

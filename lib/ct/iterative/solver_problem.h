#pragma once

#include <algorithm>
#include <optional>

#include "backend/projection.h"

namespace twinvox {

struct SartOptions {
  double relaxation = 0.3;
  int64_t subset_views = 1;
  bool positive = false;
  /// Rays with no more length in the volume, and voxels with no more weight in a subset, are left out.
  double least_length = 1e-5, least_coverage = 1e-5;
};

/// The cost is ½ Σ weight (Ax − p)² + ½ tikhonov Σ x² + ½ laplacian Σ |∇x|² + variation Σ √(|∇x|² + smoothing²).
struct Penalties {
  double tikhonov = 0, laplacian = 0, variation = 0, smoothing = 1e-3;
};

/// The memory must outlive the solver.
struct SolverProblem {
  Projection scan{};  ///< All the views; its input and output are not used.
  std::span<const float> measured{};
  std::span<const float> column_weights{};  ///< One row for each view.
  std::optional<SartOptions> sart{};        ///< Without it, conjugate gradients, to which the rest applies.
  Penalties penalties{};
  std::span<const float> pixel_weights{}, penalty_weights{}, mask{};  ///< Each may be empty.
  /// All that one iteration hands to the next: the volume, and for conjugate gradients the direction, the gradient and
  /// the volume's projections. Only the volume need be other than zero at the start.
  std::span<float> state{};

  int64_t voxels() const { return scan.frame.size[0] * scan.frame.size[1] * scan.frame.size[2]; }
  int64_t view_pixels() const { return scan.stack[0] * scan.stack[1]; }
  int64_t pixels() const { return view_pixels() * scan.stack[2]; }
  int64_t state_size() const { return sart ? voxels() : 3 * voxels() + pixels(); }
  /// The floats that a solver works in, besides the state.
  int64_t scratch_size() const {
    return 2 * voxels() + (sart ? 2 * std::min(sart->subset_views, scan.stack[2]) * view_pixels() : pixels());
  }
  int64_t input_size() const {
    return pixels() + std::ssize(column_weights) + std::ssize(pixel_weights) + std::ssize(penalty_weights) +
           std::ssize(mask);
  }
};

}  // namespace twinvox

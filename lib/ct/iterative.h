#pragma once

#include "ct/projector.h"

namespace twinvox::ct {

struct SartOptions {
  double relaxation = 0.3;
  int64_t subset_views = 1;
  bool positive = false;
  double least_divisor = 1e-5;
};

/// The cost is ½ Σ weight (Ax − p)² + ½ tikhonov Σ x² + ½ laplacian Σ |∇x|² + variation Σ √(|∇x|² + smoothing²).
struct Penalties {
  double tikhonov = 0, laplacian = 0, variation = 0, smoothing = 1e-3;
};

struct IterativeProblem {
  const Projector& projector;
  Size3 volume, stack;
  std::span<const float> measured;
  std::span<const float> column_weights;  ///< One row for each view.

  float weight(int64_t pixel) const {
    return column_weights[pixel / (stack[0] * stack[1]) * stack[0] + pixel % stack[0]];
  }
};

/// All that one iteration of conjugate gradients hands to the next. All but the volume start as zeros.
struct CgState {
  std::span<float> volume, direction, gradient, projected;
};

/// One pass over all the views.
void iterate_sart(const IterativeProblem& problem, const SartOptions& options, std::span<float> volume);
void iterate_cg(const IterativeProblem& problem, const Penalties& penalties, const CgState& state);

}  // namespace twinvox::ct

#pragma once

#include <functional>

#include "backend/separable_map.h"

// Limited-memory BFGS with a backtracking line search (Nocedal and Wright, Numerical Optimization, algorithms 3.1 and
// 7.4), on vectors that stay with a backend.

namespace twinvox::registration {

/// Returns the cost at `at`, and writes its gradient.
using Objective = std::function<double(const float* at, float* gradient)>;

struct LbfgsSettings {
  int iterations = 0;
  /// Multiplies a vector in place by a symmetric, positive definite matrix that resembles the inverse Hessian.
  std::function<void(float*)> precondition;
  double first_step = 0;  ///< About how far the elements with the steepest gradients move in it.
};

/// The vectors that minimise() holds.
inline constexpr int64_t lbfgs_vectors = 23;

/// Improves `solution`, which has a RoomyBuffer's room, as have all vectors that the objective sees.
void minimise(Loops& loops, const Objective& objective, float* solution, int64_t length, const LbfgsSettings& settings);

}  // namespace twinvox::registration

#pragma once

#include "registration/metric/metric_level.h"

// BFGS with Powell's damping (Nocedal and Wright, Numerical Optimization, sections 6.1 and 18.3), and a trust radius in
// place of a line search.

namespace twinvox::registration {

/// A pose on its way to a maximum of the similarity.
struct Candidate {
  Affine pose;
  bool is_given = false;  ///< It began at the user's start, not at a guess.
  Evaluation evaluation;
  bool has_converged = false;
  /// Of the negated similarity, as far as it has been learnt. It carries over to the next level of the same model.
  std::array<double, size_t{slope_terms} * slope_terms> inverse_hessian{};
  std::optional<Model> learnt_for;
};

struct BfgsSettings {
  Model model = Model::rigid;
  int iterations = 0;
  double tolerance_voxels = 0;
};

/// Takes every candidate to where its gradient vanishes, all in the same calls of the backend. Steps are judged by
/// gradients alone, since the similarity itself also changes with the overlap.
void bfgs(const MetricLevel& level, std::span<Candidate> candidates, const BfgsSettings& settings);

/// By differences, around a candidate that is near its maximum. BFGS learns of a direction only by moving along it, and
/// so stops short where an object is nearly symmetric.
void measure_hessian(const MetricLevel& level, Candidate& candidate, Model model);

}  // namespace twinvox::registration

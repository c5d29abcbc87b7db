#pragma once

#include "registration/metric/metric_level.h"

namespace twinvox::registration {

/// A pose on its way up the similarity.
struct Candidate {
  Affine pose;
  bool is_given = false;  ///< It began at the user's start, not at a guess.
  Evaluation evaluation;
  bool has_converged = false;
  int iterations = 0;
  /// The inverse of the curvature, as far as it has been learnt. It carries over to the next stage of the same model.
  std::array<Step, slope_terms> inverse_hessian{};
  std::optional<Model> learnt_for;
};

struct BfgsSettings {
  Model model = Model::rigid;
  int iterations = 0;
  double tolerance = 0;  ///< In the level's voxels.
};

/// Takes every candidate to where its slope vanishes, by BFGS, all in the same calls of the backend. Steps are judged
/// by slopes alone, since the similarity itself also changes with the overlap.
void bfgs(const MetricLevel& level, std::span<Candidate> candidates, const BfgsSettings& stopping);

/// Measures the curvature around a candidate that is near its top. BFGS learns of a direction only by moving along it,
/// and so stops short where an object is nearly symmetric.
void measure_hessian(const MetricLevel& level, Candidate& candidate, Model model);

}  // namespace twinvox::registration

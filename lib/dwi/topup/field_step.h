#pragma once

#include "dwi/topup/field_engine.h"

namespace twinvox {

struct FieldStep {
  std::vector<float> coefficients;
  std::vector<double> poses;  ///< As FieldProblem::pose_parameters() describes them.
};

struct StepTerms {
  double stiffness = 0;  ///< The weight of roughness beside the mismatch.
  int iterations = 0;
  int held_parameter = 0;  ///< The one pose parameter that stays put.
};

/// The Gauss-Newton matrix over the pose parameters, by rows.
std::vector<double> pose_matrix(const FieldProblem& problem, const FieldEquations& equations);

/// The Gauss-Newton step for the field and the poses together, from the engine's last linearisation.
FieldStep gauss_newton_step(FieldEngine& engine, const FieldProblem& problem, FieldEquations equations,
                            const StepTerms& terms);

}  // namespace twinvox

#pragma once

#include "dwi/acquisition/acquisition.h"
#include "dwi/topup/field_engine.h"

// How much the field's roughness counts. A clean pair of a real head shows detail at every voxel, and a noisy one
// almost none, so no one weight suits both: it is read from the images, and the user's is added.

namespace twinvox {

/// Above this, it is noise that limits the detail of the field.
inline constexpr double noise_limited_smoothness = 50;

struct AskedPenalty {
  double lambda = 0;
  bool follows_mismatch = true;
};

struct Penalty {
  /// The weight that the images suggest for the integral of the displacement's squared curvature, in mm, beside
  /// squared differences in units of their variance.
  double smoothness = 0;
  /// The whole weight of FieldCost::roughness beside FieldCost::mismatch.
  double stiffness = 0;
};

/// `diagonal` is that of FieldEquations.
Penalty penalty_for(const FieldProblem& problem, std::span<const Encoding> scans, const FieldCost& cost,
                    std::span<const float> diagonal, AskedPenalty asked);

/// Of the roughness matrix, away from the edges.
double roughness_diagonal(const FieldProblem& problem);

}  // namespace twinvox

#pragma once

#include "ct/iterative/buffered_solver.h"

// Penalised weighted least squares with an edge-preserving prior (maths/edge_steps.h) and no negative voxels, by the
// relaxed linearised augmented Lagrangian method in ordered subsets (Nien and Fessler, 2016).

namespace twinvox::ct {

/// The prior's weight at a strength of 1, and the difference between voxels below which it is a parabola. Both are in
/// standard deviations of a voxel.
inline constexpr double prior_weight = 0.3, prior_corner = 0.2;

int64_t mbir_scratch_size(const SolverProblem& problem);

std::unique_ptr<Solver> mbir_solver(const SolverProblem& problem, Backend& backend,
                                    std::unique_ptr<ResidentProjector> projector, const Vec3& spacing);

}  // namespace twinvox::ct

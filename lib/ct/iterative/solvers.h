#pragma once

#include <memory>

#include "backend/solver.h"
#include "ct/projector/projector.h"

namespace twinvox::ct {

/// Nesterov's momentum from each of SART's subsets to the next.
struct Momentum {
  int64_t restart_subsets = 1;  ///< It is dropped after so many, so 1 means none.
  int64_t iterations_done = 0;
  std::span<float> velocity{};  ///< For each voxel. Like the problem's state, it is handed on and starts as zeros.
};

/// Whether conjugate gradients need a solver that only the host has, and that takes no total-variation penalty: for an
/// unmatched pair of projectors, or for the Laplacian of voxels that are no cubes. It scales differences to those along
/// x.
bool needs_linear_solver(const Penalties& penalties, const ProjectorChoice& choice, const Grid& volume);

/// The norm of what the state's volume leaves unexplained in a few of the views.
double sampled_misfit(const SolverProblem& problem, const Projector& projector);

/// A solver whose vectors lie on the host, for the CPU and for a GPU that cannot hold them.
std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector,
                                    const Momentum& momentum = {});

}  // namespace twinvox::ct

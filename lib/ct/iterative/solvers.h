#pragma once

#include <memory>

#include "ct/iterative/solver_problem.h"
#include "ct/projector/projector.h"

// SART (Andersen and Kak, 1984) in ordered subsets, with or without Nesterov's momentum; nonlinear conjugate gradients
// (Polak and Ribière, 1969); and linear ones (numerics/conjugate_gradients.h).

namespace twinvox::ct {

class Solver {
 public:
  virtual ~Solver() = default;

  /// Before the first iteration, if the volume is not zero.
  virtual void project_start() {}
  /// One pass over all the views.
  virtual void iterate() = 0;
  /// Brings the first `count` floats of the problem's state up to date.
  virtual void save(int64_t count) = 0;
};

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

/// A solver that keeps its vectors on a GPU. Null if they need more than `device_bytes`, or on the CPU.
std::unique_ptr<Solver> device_solver(const SolverProblem& problem, Backend& backend, int64_t device_bytes);

/// A solver whose vectors lie on the host, for the CPU and for a GPU that cannot hold them. `host` is the CPU's
/// backend.
std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector, Backend& host,
                                    const Momentum& momentum = {});

}  // namespace twinvox::ct

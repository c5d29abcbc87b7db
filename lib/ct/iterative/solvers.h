#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "ct/iterative/penalties.h"
#include "ct/projector/projector.h"

// SART (Andersen and Kak, 1984) in ordered subsets, with or without Nesterov's momentum; nonlinear conjugate gradients
// (Polak and Ribière, 1969); and linear ones (numerics/conjugate_gradients.h).

namespace twinvox::ct {

struct SartOptions {
  double relaxation = 0.3;
  int64_t subset_views = 1;
  bool positive = false;
  /// Rays with no more length in the volume, and voxels with no more weight in a subset, are left out.
  double least_length = 1e-5, least_coverage = 1e-5;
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

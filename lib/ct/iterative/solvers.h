#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "core/monitor.h"
#include "ct/iterative/penalties.h"
#include "ct/projector/projector.h"

// SART (Andersen and Kak, 1984) in ordered subsets, with or without Nesterov's momentum; nonlinear conjugate gradients
// (Polak and Ribière, 1969); linear ones (numerics/conjugate_gradients.h); and penalised weighted least squares
// (mbir.h).

namespace twinvox::ct {

struct SartOptions {
  double relaxation = 0.3;
  int64_t subset_views = 1;
  bool positive = false;
  /// Rays with no more length in the volume, and voxels with no more weight in a subset, are left out.
  double least_length = 1e-5, least_coverage = 1e-5;
  int64_t momentum_subsets = 1;  ///< Momentum from each subset to the next is dropped after so many, so 1 means none.
  double variation = 0;          ///< The weight with which Solver::denoise() reduces it.
  bool keeps_lengths = false;    ///< Whether to spend a copy of the views on not finding them again in each pass.

  bool has_momentum() const { return momentum_subsets > 1; }
};

struct MbirOptions {
  double strength = 1;
  double tolerance = 1e-3;  ///< It has converged once an iteration changes the volume by no more than this share.
  double noise = 0;         ///< The standard deviation of a pixel whose weight is 1.
  double edge_error = 0;    ///< Of a line integral, if an edge of the object is misplaced by a voxel.
  double shadow = 0;        ///< A higher line integral lies in the object's shadow.
  /// Each is a run of views that is spread over the whole scan, and unlike the one before it.
  std::vector<Range> subsets{};
};

/// What a solver hands to the next besides its vectors.
struct SolverProgress {
  int64_t iterations = 0;
  // The rest is for MBIR.
  int64_t updates = 0;         ///< Since it last began.
  int64_t joined_subsets = 1;  ///< How many of the subsets make one update.
  int64_t has_converged = 0;
  double misfit = 0;  ///< In the last iteration: the root of its weighted mean square in the object's shadow.
  std::vector<double> residuals{}, changes{};  ///< For each iteration, as shares of the views and of the volume.
};

/// The memory must outlive the solver.
struct SolverProblem {
  Projection scan{};  ///< All the views; its input and output are not used.
  std::span<const float> measured{};
  std::span<const float> column_weights{};  ///< One row for each view. It may be empty, and is for MBIR.
  std::optional<SartOptions> sart{};  ///< Without it or `mbir`, conjugate gradients, to which the penalties apply.
  Penalties penalties{};
  std::span<const float> pixel_weights{}, penalty_weights{}, mask{};  ///< Each may be empty.
  std::optional<MbirOptions> mbir{};
  /// All the vectors that one iteration hands to the next. The volume comes first, and only it need be other than zero
  /// at the start. Then come SART's velocity; or MBIR's two gradients; or the direction and the gradient of conjugate
  /// gradients, the volume's projections, and for a quadratic cost the first gradient.
  std::span<float> state{};
  int64_t nonzero_floats = INT64_MAX;  ///< The rest of the state is zero, and need not be copied to a GPU.
  std::span<float> scratch{};          ///< For a solver on the host. If it is empty, the solver has its own.

  Size3 size() const { return {scan.frame.size[0], scan.frame.size[1], scan.frame.size[2]}; }
  int64_t voxels() const { return scan.voxels(); }
  int64_t view_pixels() const { return scan.stack[0] * scan.stack[1]; }
  int64_t pixels() const { return view_pixels() * scan.stack[2]; }
  int64_t state_volumes() const { return !sart ? 3 : sart->has_momentum() ? 2 : 1; }
  int64_t first_gradient_size() const { return sart || mbir || penalties.variation > 0 ? 0 : voxels(); }
  int64_t state_size() const {
    return state_volumes() * voxels() + (sart || mbir ? 0 : pixels()) + first_gradient_size();
  }
  /// The floats that a solver works in, besides the state.
  int64_t scratch_size() const;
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
  virtual void iterate(SolverProgress& progress) = 0;
  /// After each iteration of SART, if it is to reduce the variation.
  virtual void denoise() {}
  /// The norm of what the volume leaves unexplained in a few of the views.
  virtual double sampled_misfit() = 0;
  /// Brings the first `count` floats of the problem's state up to date.
  virtual void save(int64_t count) = 0;
  /// A GPU may still be at work when the calls above return.
  void wait() { save(1); }
};

/// Whether conjugate gradients need a solver that takes no total-variation penalty: for an unmatched pair of
/// projectors, or for the Laplacian of voxels that are no cubes. It scales differences to those along x.
bool needs_linear_solver(const Penalties& penalties, const ProjectorChoice& choice, const Grid& volume);

/// A solver that keeps its vectors on a GPU. Null if they need more than `device_bytes`, or on the CPU.
std::unique_ptr<Solver> device_solver(const SolverProblem& problem, const Projector& projector, Backend& backend,
                                      int64_t device_bytes);

/// A solver whose vectors lie on the host, for the CPU and for a GPU that cannot hold them. `host` is the CPU's
/// backend.
std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector, Backend& host,
                                    const Monitor& monitor = {});

}  // namespace twinvox::ct

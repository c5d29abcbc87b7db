#include "ct/iterative/solvers.h"

#include "backend/solver_on.h"
#include "ct/iterative/host_loops.h"

namespace twinvox::ct {
namespace {

/// After each update, moves the volume on to where the next subset will look.
class LoopsWithMomentum : public HostLoops {
 public:
  LoopsWithMomentum(const Projector& projector, const SolverProblem& problem, const Momentum& momentum,
                    std::span<float> updated)
      : HostLoops(projector, problem),
        momentum_(momentum),
        updated_(updated),
        subsets_done_(momentum.iterations_done * divide_up(problem.scan.stack[2], problem.sart->subset_views)) {}

  using HostLoops::each;
  void each(int64_t count, const RelaxVoxel& relax) {
    const auto age = static_cast<float>(++subsets_done_ % momentum_.restart_subsets);
    each(count, [&](int64_t at) {
      relax(at);
      momentum_.velocity[at] = age / (age + 3) * (relax.volume[at] - updated_[at]);
      updated_[at] = relax.volume[at];
      relax.volume[at] += momentum_.velocity[at];
    });
  }

 private:
  Momentum momentum_;
  std::span<float> updated_;
  int64_t subsets_done_;
};

/// Between iterations the state holds the volume as last updated, not as moved on.
class SartWithMomentum final : public Solver {
 public:
  SartWithMomentum(const SolverProblem& problem, const Projector& projector, const Momentum& momentum)
      : volume_(problem.state),
        velocity_(momentum.velocity),
        updated_(problem.voxels()),
        sart_(problem, projector, problem, momentum, updated_) {}

  void project_start() override {}
  void iterate() override {
    std::ranges::copy(volume_, updated_.begin());
    HostLoops::each(std::ssize(volume_), AddMultiple{1, velocity_.data(), volume_.data()});
    sart_.iterate();
    std::ranges::copy(updated_, volume_.begin());
  }
  void save(int64_t /*count*/) override {}

 private:
  std::span<float> volume_, velocity_;
  std::vector<float> updated_;
  SolverOn<LoopsWithMomentum> sart_;
};

/// Conjugate gradients on the equations B W (Ax − p) + penalties = 0, which needs no cost to descend. A backprojector
/// B that is not the projector's transpose leaves none, and the equations are then only nearly symmetric.
class LinearGradients final : public Solver {
 public:
  LinearGradients(const SolverProblem& problem, const Projector& projector)
      : loops_(projector, problem),
        problem_(problem),
        spacing_(projector.volume().spacing),
        scratch_(loops_.allocate(problem.voxels() + problem.pixels())) {}

  void project_start() override {}
  void iterate() override {
    const int64_t voxels = problem_.voxels();
    float *volume = problem_.state.data(), *direction = volume + voxels, *misfit = direction + voxels;
    float* response = scratch_;
    if (HostLoops::sum(voxels, SquareOf{direction}) == 0) {
      apply(volume, problem_.measured, misfit);
      HostLoops::each(voxels, AddMultiple{-1, misfit, direction});
    }
    const double before = HostLoops::sum(voxels, SquareOf{misfit});
    apply(direction, {}, response);
    const double curvature = HostLoops::sum(voxels, [&](int64_t at) { return double{direction[at]} * response[at]; });
    if (!(curvature > 0)) return;
    HostLoops::each(voxels, AddMultiple{before / curvature, direction, volume});
    HostLoops::each(voxels, AddMultiple{before / curvature, response, misfit});
    const double kept = HostLoops::sum(voxels, SquareOf{misfit}) / before;
    HostLoops::each(voxels, [&](int64_t at) { direction[at] = static_cast<float>(kept * direction[at] - misfit[at]); });
  }
  void save(int64_t /*count*/) override {}

 private:
  /// The left side of the equations, within the mask. Empty projections count as zeros.
  void apply(const float* volume, std::span<const float> measured, float* result) {
    float* stack = scratch_ + problem_.voxels();
    const Range views{0, problem_.scan.stack[2]};
    const PixelWeights weights{problem_.column_weights.data(), HostLoops::adopt(problem_.pixel_weights),
                               problem_.scan.stack[0], problem_.view_pixels()};
    loops_.project(views, volume, stack);
    HostLoops::each(problem_.pixels(),
                    [&](int64_t at) { stack[at] = weights(at) * (stack[at] - (measured.empty() ? 0 : measured[at])); });
    loops_.transpose(views, stack, result);

    const auto& size = problem_.scan.frame.size;
    const PenaltyBound penalty{
        {size[0], size[1], size[2]}, problem_.penalties.tikhonov, HostLoops::adopt(problem_.penalty_weights), nullptr};
    HostLoops::each(problem_.voxels(), [&](int64_t at) {
      double sum = result[at] + penalty.gradient(volume, at);
      int axis = 0;
      penalty.each_axis(at, [&](int64_t stride, bool has_before, bool has_after) {
        const double scale = spacing_.x / spacing_[axis++], stiffness = problem_.penalties.laplacian * scale * scale;
        if (has_before) sum += stiffness * penalty.share(at - stride) * (volume[at] - volume[at - stride]);
        if (has_after) sum += stiffness * penalty.share(at) * (volume[at] - volume[at + stride]);
      });
      result[at] = problem_.mask.empty() || problem_.mask[at] != 0 ? static_cast<float>(sum) : 0;
    });
  }

  HostLoops loops_;
  SolverProblem problem_;
  Vec3 spacing_;
  float* scratch_;
};

}  // namespace

bool needs_linear_solver(const Penalties& penalties, const ProjectorChoice& choice, const Grid& volume) {
  const auto [least, most] = std::minmax({volume.spacing.x, volume.spacing.y, volume.spacing.z});
  return !choice.is_matched() || (penalties.laplacian > 0 && most > (1 + 1e-6) * least);
}

double sampled_misfit(const SolverProblem& problem, const Projector& projector) {
  const int64_t views = problem.scan.stack[2];
  std::vector<float> projected(problem.view_pixels());
  double squares = 0;
  for (int64_t view = 0; view < views; view += divide_up(views, 8)) {
    projector.project({view, view + 1}, problem.state.first(problem.voxels()), projected);
    for (size_t at = 0; at < projected.size(); ++at)
      squares += std::pow(projected[at] - problem.measured[view * projected.size() + at], 2);
  }
  return std::sqrt(squares);
}

std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector,
                                    const Momentum& momentum) {
  if (momentum.restart_subsets > 1) return std::make_unique<SartWithMomentum>(problem, projector, momentum);
  if (!problem.sart && needs_linear_solver(problem.penalties, projector.choice(), projector.volume()))
    return std::make_unique<LinearGradients>(problem, projector);
  return std::make_unique<SolverOn<HostLoops>>(problem, projector, problem);
}

}  // namespace twinvox::ct

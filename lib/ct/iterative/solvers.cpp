#include "ct/iterative/solvers.h"

#include <numbers>

#include "backend/buffer.h"
#include "backend/ct_operations.h"
#include "numerics/conjugate_gradients.h"

namespace twinvox::ct {
namespace {

/// Any pair of projectors, on Buffers of the host.
class HostProjector final : public ResidentProjector {
 public:
  HostProjector(const Projector& projector, const SolverProblem& problem)
      : projector_(projector), voxels_(problem.voxels()), view_pixels_(problem.view_pixels()) {}

  void project(Range views, const float* voxels, float* pixels) override {
    projector_.project(views, {voxels, voxels_}, {pixels, views.size() * view_pixels_});
  }
  void backproject(Range views, float* pixels, float* voxels) override {
    projector_.backproject(views, {pixels, views.size() * view_pixels_}, {voxels, voxels_});
  }

 private:
  const Projector& projector_;
  size_t voxels_, view_pixels_;
};

/// A problem's vectors on a backend.
class BufferedSolver : public Solver {
 public:
  BufferedSolver(const SolverProblem& problem, Backend& backend, std::unique_ptr<ResidentProjector> projector)
      : problem_(problem), loops_(backend.loops("iterate")), projector_(std::move(projector)) {}

  void save(int64_t count) override { state_.download(problem_.state.first(count)); }

 protected:
  PenaltyBound penalty_bound(float* diffusivity) const {
    const auto& size = problem_.scan.frame.size;
    return {{size[0], size[1], size[2]}, problem_.penalties.tikhonov, penalty_weights_, diffusivity};
  }
  const float* input(std::span<const float> values) {
    return inputs_.emplace_back(Buffer<const float>::mirror(loops_, values)).data();
  }

  SolverProblem problem_;
  Loops& loops_;
  std::unique_ptr<ResidentProjector> projector_;
  int64_t voxels_ = problem_.voxels(), pixels_ = problem_.pixels();
  Range all_views_{0, problem_.scan.stack[2]};

  std::vector<Buffer<const float>> inputs_;
  const float* measured_ = input(problem_.measured);
  const float* mask_ = input(problem_.mask);
  const float* penalty_weights_ = input(problem_.penalty_weights);
  PixelWeights weights_{input(problem_.column_weights), input(problem_.pixel_weights), problem_.scan.stack[0],
                        problem_.view_pixels()};
  Buffer<float> state_ = Buffer<float>::mirror(loops_, problem_.state);
  float* volume_ = state_.data();
};

class Sart : public BufferedSolver {
 public:
  using BufferedSolver::BufferedSolver;

  void iterate() override {
    float *change = scratch_.data(), *coverage = change + voxels_, *misfit = coverage + voxels_;
    for (const Range views : scattered_subsets()) {
      const int64_t pixels = views.size() * problem_.view_pixels();
      float* lengths = misfit + pixels;
      loops_.for_each(voxels_, Fill{1, coverage});
      projector_->project(views, coverage, lengths);
      projector_->project(views, volume_, misfit);
      loops_.for_each(pixels, SpreadableMisfit{weights_, views.begin * problem_.view_pixels(), options_.least_length,
                                               measured_, misfit, lengths});
      projector_->backproject(views, misfit, change);
      projector_->backproject(views, lengths, coverage);
      update({options_.relaxation, options_.least_coverage, options_.positive, change, coverage, volume_});
    }
  }

 protected:
  SartOptions options_ = problem_.sart.value();

 private:
  virtual void update(const RelaxVoxel& relax) { loops_.for_each(voxels_, relax); }

  /// Neighbouring views say much the same, so each subset lies about a golden section of the scan from the last.
  std::vector<Range> scattered_subsets() const {
    std::vector<Range> subsets = split(all_views_, options_.subset_views);
    const auto place = [&](Range subset) {
      const int64_t number = subset.begin / options_.subset_views;
      return wrap(static_cast<double>(number) * std::numbers::phi, 1);
    };
    std::sort(subsets.begin(), subsets.end(), [&](Range a, Range b) { return place(a) < place(b); });
    return subsets;
  }

  Buffer<float> scratch_{loops_, problem_.scratch_size()};
};

/// On the host only. Between iterations the state holds the volume as last updated, not as moved on.
class SartWithMomentum final : public Sart {
 public:
  SartWithMomentum(const SolverProblem& problem, Backend& host, std::unique_ptr<ResidentProjector> projector,
                   const Momentum& momentum)
      : Sart(problem, host, std::move(projector)),
        momentum_(momentum),
        subsets_done_(momentum.iterations_done * divide_up(all_views_.size(), options_.subset_views)) {}

  void iterate() override {
    updated_.upload(problem_.state);
    loops_.for_each(voxels_, Combine<double>{1, momentum_.velocity.data(), 1, volume_});
    Sart::iterate();
    updated_.download(problem_.state);
  }

 private:
  void update(const RelaxVoxel& relax) override {
    const auto age = static_cast<float>(++subsets_done_ % momentum_.restart_subsets);
    loops_.for_each(voxels_, RelaxWithMomentum{relax, age / (age + 3), updated_.data(), momentum_.velocity.data()});
  }

  Momentum momentum_;
  int64_t subsets_done_;
  Buffer<float> updated_{loops_, voxels_};
};

/// Each step goes to the least of a quadratic bound on the cost. For a quadratic cost that is plain conjugate
/// gradients.
class NonlinearCg final : public BufferedSolver {
 public:
  using BufferedSolver::BufferedSolver;

  void project_start() override { projector_->project(all_views_, volume_, volume_ + 3 * voxels_); }

  void iterate() override {
    const Penalties& penalties = problem_.penalties;
    float *direction = volume_ + voxels_, *before = direction + voxels_, *projected = before + voxels_;
    float *gradient = scratch_.data(), *diffusivity = gradient + voxels_, *stack = diffusivity + voxels_;
    const bool diffuses = penalties.laplacian > 0 || penalties.variation > 0;
    const PenaltyBound bound = penalty_bound(diffuses ? diffusivity : nullptr);
    if (diffuses) {
      loops_.for_each(voxels_,
                      FindDiffusivity{bound, penalties.laplacian, penalties.variation, penalties.smoothing, volume_});
    }
    loops_.for_each(pixels_, WeighMisfit{weights_, projected, measured_, stack});
    projector_->backproject(all_views_, stack, gradient);
    const double gain = loops_.sum(voxels_, CompleteGradient{bound, volume_, mask_, before, gradient});
    const double earlier = loops_.sum(voxels_, Product{before, before});
    const double beta = earlier > 0 ? std::max(gain / earlier, 0.0) : 0;
    const double slope = loops_.sum(voxels_, UpdateDirection{beta, gradient, before, direction});

    projector_->project(all_views_, direction, stack);
    const double curvature =
        loops_.sum(voxels_, PenaltyCurvature{bound, direction}) + loops_.sum(pixels_, MisfitCurvature{weights_, stack});
    const double step = curvature > 0 ? -slope / curvature : 0;
    loops_.for_each(voxels_, Combine<double>{step, direction, 1, volume_});
    loops_.for_each(pixels_, Combine<double>{step, stack, 1, projected});
  }

 private:
  Buffer<float> scratch_{loops_, problem_.scratch_size()};
};

/// Conjugate gradients on the equations B W (Ax − p) + penalties = 0, which needs no cost to descend. A backprojector
/// B that is not the projector's transpose leaves none, and the equations are then only nearly symmetric.
class LinearCg final : public BufferedSolver {
 public:
  LinearCg(const SolverProblem& problem, Backend& backend, std::unique_ptr<ResidentProjector> projector,
           const Vec3& spacing)
      : BufferedSolver(problem, backend, std::move(projector)), spacing_(spacing) {}

  void iterate() override {
    float *direction = volume_ + voxels_, *residual = direction + voxels_;
    const LoopsAlgebra<double> algebra{loops_, voxels_};
    const bool is_first = algebra.dot(direction, direction) == 0;
    if (is_first) apply(volume_, measured_, residual);
    ConjugateGradients<LoopsAlgebra<double>> stepper(algebra, {volume_, residual, direction, scratch_.data()},
                                                     [&](const float* in, float* out) { apply(in, nullptr, out); });
    if (is_first) stepper.restart();
    stepper.step();
  }

 private:
  /// The left side of the equations, within the mask. Null projections count as zeros.
  void apply(const float* volume, const float* measured, float* result) {
    float* stack = scratch_.data() + voxels_;
    projector_->project(all_views_, volume, stack);
    loops_.for_each(pixels_, WeighMisfit{weights_, stack, measured, stack});
    projector_->backproject(all_views_, stack, result);
    const auto weight = [&](int axis) {
      return problem_.penalties.laplacian * std::pow(spacing_.x / spacing_[axis], 2);
    };
    loops_.for_each(voxels_, AddQuadraticPenalties{
                                 penalty_bound(nullptr), {weight(0), weight(1), weight(2)}, volume, mask_, result});
  }

  Vec3 spacing_;
  Buffer<float> scratch_{loops_, voxels_ + pixels_};
};

}  // namespace

bool needs_linear_solver(const Penalties& penalties, const ProjectorChoice& choice, const Grid& volume) {
  constexpr double rounding = 1e-6;  // Of spacings that a file holds as floats.
  const auto [least, most] = std::minmax({volume.spacing.x, volume.spacing.y, volume.spacing.z});
  return !choice.is_matched() || (penalties.laplacian > 0 && most > (1 + rounding) * least);
}

double sampled_misfit(const SolverProblem& problem, const Projector& projector) {
  constexpr int64_t sampled_views = 8;  // A small part of an iteration's work.
  const int64_t views = problem.scan.stack[2];
  std::vector<float> projected(problem.view_pixels());
  double squares = 0;
  for (int64_t view = 0; view < views; view += divide_up(views, sampled_views)) {
    projector.project({view, view + 1}, problem.state.first(problem.voxels()), projected);
    for (size_t at = 0; at < projected.size(); ++at)
      squares += std::pow(projected[at] - problem.measured[view * projected.size() + at], 2);
  }
  return std::sqrt(squares);
}

std::unique_ptr<Solver> device_solver(const SolverProblem& problem, Backend& backend, int64_t device_bytes) {
  const int64_t floats = problem.input_size() + problem.state_size() + problem.scratch_size();
  const int64_t needed = 4 * floats + Projection::device_scratch_voxel_bytes * problem.voxels() +
                         problem.scan.stack[2] * problem.scan.table_bytes_per_view();
  auto projector = needed <= device_bytes ? backend.ct().open_projector(problem.scan) : nullptr;
  if (!projector) return nullptr;
  if (problem.sart) return std::make_unique<Sart>(problem, backend, std::move(projector));
  return std::make_unique<NonlinearCg>(problem, backend, std::move(projector));
}

std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector, Backend& host,
                                    const Momentum& momentum) {
  auto pair = std::make_unique<HostProjector>(projector, problem);
  if (problem.sart && momentum.restart_subsets > 1)
    return std::make_unique<SartWithMomentum>(problem, host, std::move(pair), momentum);
  if (problem.sart) return std::make_unique<Sart>(problem, host, std::move(pair));
  if (needs_linear_solver(problem.penalties, projector.choice(), projector.volume()))
    return std::make_unique<LinearCg>(problem, host, std::move(pair), projector.volume().spacing);
  return std::make_unique<NonlinearCg>(problem, host, std::move(pair));
}

}  // namespace twinvox::ct

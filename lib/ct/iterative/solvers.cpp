#include "ct/iterative/solvers.h"

#include "ct/iterative/mbir.h"
#include "ct/iterative/subsets.h"
#include "numerics/conjugate_gradients.h"

namespace twinvox::ct {
namespace {

/// Any pair of projectors, on Buffers of the host. The steps between two projections may take long, and leave a GPU
/// idle.
class HostProjector final : public ResidentProjector {
 public:
  HostProjector(const Projector& projector, const SolverProblem& problem, const Monitor& monitor)
      : projector_(projector), voxels_(problem.voxels()), view_pixels_(problem.view_pixels()), monitor_(monitor) {}

  void project(Range views, const float* voxels, float* pixels) override {
    steps_.reset();
    projector_.project(views, {voxels, voxels_}, {pixels, views.size() * view_pixels_});
    steps_.emplace(monitor_);
  }
  void backproject(Range views, float* pixels, float* voxels) override {
    steps_.reset();
    projector_.backproject(views, {pixels, views.size() * view_pixels_}, {voxels, voxels_});
    steps_.emplace(monitor_);
  }

 private:
  const Projector& projector_;
  size_t voxels_, view_pixels_;
  Monitor monitor_;
  std::optional<HostWork> steps_{monitor_};
};

/// With momentum, the state holds the volume as last updated between iterations, and as moved on within one.
class Sart final : public BufferedSolver {
 public:
  using BufferedSolver::BufferedSolver;

  void iterate(SolverProgress& progress) override {
    float *change = scratch_.data(), *coverage = change + voxels_, *updated = coverage + voxels_;
    float *misfit = updated + (options_.has_momentum() ? voxels_ : 0), *velocity = volume_ + voxels_;
    if (options_.has_momentum()) {
      loops_.for_each(voxels_, Copy{volume_, updated});
      loops_.for_each(voxels_, AddScaled{1, velocity, volume_});
    }
    const std::vector<Range> subsets = split(all_views_, options_.subset_views);
    int64_t subsets_done = progress.iterations++ * std::ssize(subsets);
    for (const int64_t number : scattered_order(std::ssize(subsets))) {
      const Range views = subsets[number];
      const int64_t pixels = views.size() * problem_.view_pixels();
      float* ones = misfit + pixels;
      float* lengths = options_.keeps_lengths ? kept_lengths_.data() + views.begin * problem_.view_pixels() : ones;
      if (!has_lengths_) {
        loops_.for_each(voxels_, Fill{1, coverage});
        projector_->project(views, coverage, lengths);
      }
      projector_->project(views, volume_, misfit);
      loops_.for_each(pixels, SpreadableMisfit{weights_, views.begin * problem_.view_pixels(), options_.least_length,
                                               measured_, lengths, misfit, ones});
      projector_->backproject(views, misfit, change);
      projector_->backproject(views, ones, coverage);
      const RelaxVoxel relax{
          options_.relaxation, options_.least_coverage, options_.positive, change, coverage, volume_};
      if (options_.has_momentum()) {
        const auto age = static_cast<float>(++subsets_done % options_.momentum_subsets);
        loops_.for_each(voxels_, RelaxWithMomentum{relax, age / (age + 3), updated, velocity});
      } else {
        loops_.for_each(voxels_, relax);
      }
    }
    if (options_.has_momentum()) loops_.for_each(voxels_, Copy{updated, volume_});
    has_lengths_ = options_.keeps_lengths;
  }

  void denoise() override {
    reduce_variation(loops_, problem_.size(), options_.variation, options_.positive, volume_, scratch_.data());
  }

 private:
  SartOptions options_ = problem_.sart.value();
  Buffer<float> kept_lengths_ = options_.keeps_lengths ? Buffer<float>(loops_, pixels_) : Buffer<float>();
  bool has_lengths_ = false;
};

/// Each step goes to the least of a quadratic bound on the cost. For a quadratic cost that is plain conjugate
/// gradients.
class NonlinearCg final : public BufferedSolver {
 public:
  using BufferedSolver::BufferedSolver;

  void project_start() override { projector_->project(all_views_, volume_, projected_); }

  void iterate(SolverProgress& progress) override {
    const Penalties& penalties = problem_.penalties;
    float* stack = gradient_ + voxels_;
    const PenaltyBound bound = penalty_bound(penalties.diffuse() ? stack + pixels_ : nullptr);
    const bool is_penalised = penalties.diffuse() || penalties.tikhonov > 0;
    if (penalties.diffuse()) {
      loops_.for_each(voxels_,
                      FindDiffusivity{bound, penalties.laplacian, penalties.variation, penalties.smoothing, volume_});
    }
    loops_.for_each(pixels_, WeighMisfit{weights_, projected_, measured_, stack});
    projector_->backproject(all_views_, stack, gradient_);
    if (is_penalised || mask_ != nullptr) loops_.for_each(voxels_, CompleteGradient{bound, volume_, mask_, gradient_});
    if (progress.iterations++ == 0 && first_ != nullptr) loops_.for_each(voxels_, Copy{gradient_, first_});
    const double slope = update_direction();

    projector_->project(all_views_, direction_, stack);
    double curvature = loops_.sum(pixels_, MisfitCurvature{weights_, stack});
    if (is_penalised) curvature += loops_.sum(voxels_, PenaltyCurvature{bound, direction_});
    const double step = curvature > 0 ? -slope / curvature : 0;
    loops_.for_each(voxels_, Combine<double>{step, direction_, 1, volume_});
    loops_.for_each(pixels_, Combine<double>{step, stack, 1, projected_});
  }

 private:
  /// The gradients of a quadratic cost are at right angles, but for rounding. Its part along the first one grows
  /// severalfold in each iteration, until it costs a whole iteration and makes backends differ. So it is taken out.
  double update_direction() {
    const double earlier = loops_.sum(voxels_, Product{before_, before_});
    const float* first = first_ != nullptr ? first_ : gradient_;
    if (earlier > 0 && first_ != nullptr && first_square_ == 0)
      first_square_ = loops_.sum(voxels_, Product{first, first});
    const GradientRest rest{first_square_ > 0 ? loops_.sum(voxels_, Product{gradient_, first}) / first_square_ : 0,
                            gradient_, first};
    const double beta = earlier > 0 ? std::max(loops_.sum(voxels_, GradientGain{rest, before_}) / earlier, 0.0) : 0;
    return loops_.sum(voxels_, UpdateDirection{rest, beta, before_, direction_});
  }

  float *direction_ = volume_ + voxels_, *before_ = direction_ + voxels_, *projected_ = before_ + voxels_;
  float* first_ = problem_.first_gradient_size() > 0 ? projected_ + pixels_ : nullptr;
  float* gradient_ = scratch_.data();
  double first_square_ = 0;
};

/// Conjugate gradients on the equations B W (Ax − p) + penalties = 0, which needs no cost to descend. A backprojector
/// B that is not the projector's transpose leaves none, and the equations are then only nearly symmetric.
class LinearCg final : public BufferedSolver {
 public:
  LinearCg(const SolverProblem& problem, Backend& backend, std::unique_ptr<ResidentProjector> projector,
           const Vec3& spacing)
      : BufferedSolver(problem, backend, std::move(projector)), spacing_(spacing) {}

  void iterate(SolverProgress& progress) override {
    ++progress.iterations;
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
};

std::unique_ptr<Solver> solver_for(const SolverProblem& problem, const Projector& projector, Backend& backend,
                                   std::unique_ptr<ResidentProjector> pair) {
  const Grid& volume = projector.volume();
  if (problem.mbir) return mbir_solver(problem, backend, std::move(pair), volume.spacing);
  if (problem.sart) return std::make_unique<Sart>(problem, backend, std::move(pair));
  if (needs_linear_solver(problem.penalties, projector.choice(), volume))
    return std::make_unique<LinearCg>(problem, backend, std::move(pair), volume.spacing);
  return std::make_unique<NonlinearCg>(problem, backend, std::move(pair));
}

}  // namespace

int64_t SolverProblem::scratch_size() const {
  if (mbir) return mbir_scratch_size(*this);
  if (!sart) return (penalties.diffuse() ? 2 : 1) * voxels() + pixels();
  const int64_t updating =
      (sart->has_momentum() ? 3 : 2) * voxels() + 2 * std::min(sart->subset_views, scan.stack[2]) * view_pixels();
  return std::max(updating, sart->variation > 0 ? variation_copies * voxels() : 0);
}

double BufferedSolver::sampled_misfit() {
  constexpr int64_t sampled_views = 8;  // A small part of an iteration's work.
  const int64_t pixels = problem_.view_pixels();
  float* misfit = scratch_.data();
  double squares = 0;
  for (int64_t view = 0; view < all_views_.end; view += divide_up(all_views_.end, sampled_views)) {
    projector_->project({view, view + 1}, volume_, misfit);
    loops_.for_each(pixels, AddScaled{-1, measured_ + view * pixels, misfit});
    squares += loops_.sum(pixels, Product{misfit, misfit});
  }
  return std::sqrt(squares);
}

bool needs_linear_solver(const Penalties& penalties, const ProjectorChoice& choice, const Grid& volume) {
  constexpr double rounding = 1e-6;  // Of spacings that a file holds as floats.
  const auto [least, most] = std::minmax({volume.spacing.x, volume.spacing.y, volume.spacing.z});
  return !choice.is_matched() || (penalties.laplacian > 0 && most > (1 + rounding) * least);
}

std::unique_ptr<Solver> device_solver(const SolverProblem& problem, const Projector& projector, Backend& backend,
                                      int64_t device_bytes) {
  const int64_t floats = problem.input_size() + problem.state_size() + problem.scratch_size();
  const int64_t spare_bytes = device_bytes - 4 * floats - projector.device_bytes();
  auto pair = spare_bytes >= 0 ? projector.on_device() : nullptr;
  SolverProblem fitted = problem;
  if (fitted.sart) fitted.sart->keeps_lengths = spare_bytes >= 4 * problem.pixels();
  return pair ? solver_for(fitted, projector, backend, std::move(pair)) : nullptr;
}

std::unique_ptr<Solver> host_solver(const SolverProblem& problem, const Projector& projector, Backend& host,
                                    const Monitor& monitor) {
  return solver_for(problem, projector, host, std::make_unique<HostProjector>(projector, problem, monitor));
}

}  // namespace twinvox::ct

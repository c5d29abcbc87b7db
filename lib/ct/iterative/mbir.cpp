#include "ct/iterative/mbir.h"

namespace twinvox::ct {
namespace {

double knob(const char* name, double usual) { return getenv(name) ? atof(getenv(name)) : usual; }

int64_t largest_subset(const MbirOptions& options) {
  return std::ranges::max(options.subsets, {}, &Range::size).size();
}

class Mbir final : public BufferedSolver {
 public:
  Mbir(const SolverProblem& problem, Backend& backend, std::unique_ptr<ResidentProjector> projector,
       const Vec3& spacing)
      : BufferedSolver(problem, backend, std::move(projector)) {
    const double voxel = std::cbrt(spacing.x * spacing.y * spacing.z);
    for (int axis = 0; axis < 3; ++axis) axis_weights_[axis] = static_cast<float>(std::pow(voxel / spacing[axis], 2));
    find_curvatures(voxel);
  }

  void iterate(SolverProgress& progress) override {
    const std::vector<Range> updates = split({0, std::ssize(options_.subsets)}, progress.joined_subsets);
    if (progress.updates == 0) {
      find_gradient(updates.back());
      loops_.for_each(2 * voxels_, Fill{0, mean_gradient_});
      for (float* kept : {mean_gradient_, relaxed_gradient_})
        loops_.for_each(voxels_, AddScaled{scale_of(updates.back()), gradient_, kept});
    }
    loops_.for_each(voxels_, Copy{volume_, before_});
    double squares = 0;
    for (const Range subsets : updates) squares += update(subsets, rho_after(progress.updates++));
    loops_.for_each(voxels_, AddScaled{-1, volume_, before_});
    const double moved = loops_.sum(voxels_, Product{before_, before_}),
                 size = loops_.sum(voxels_, Product{volume_, volume_});
    progress.residuals.push_back(measured_squares_ > 0 ? std::sqrt(squares / measured_squares_) : 0);
    progress.changes.push_back(moved > 0 ? std::sqrt(moved / std::max(size, moved)) : 0);
    ++progress.iterations;
    progress.has_converged = progress.changes.back() <= options_.tolerance && progress.updates > knob("MINU", 30);
  }

 private:
  static constexpr double relaxation = 1.999;

  static float rho_after(int64_t updates) {
    const double ratio = pi / (relaxation * static_cast<double>(updates + 1));
    return updates == 0 ? 1 : static_cast<float>(std::max(knob("RHO", 0), ratio * std::sqrt(1 - ratio * ratio / 4)));
  }

  int64_t first_pixel(Range views) const { return views.begin * problem_.view_pixels(); }
  int64_t pixels_in(Range views) const { return views.size() * problem_.view_pixels(); }
  float scale_of(Range subsets) const {
    const int64_t views = options_.subsets[subsets.end - 1].end - options_.subsets[subsets.begin].begin;
    return static_cast<float>(static_cast<double>(all_views_.size()) / static_cast<double>(views));
  }

  /// The data's is Aᵀ W A 1, which bounds the Hessian. Its diagonal is about the voxel's size times Aᵀ W 1.
  void find_curvatures(double voxel) {
    loops_.for_each(voxels_, Fill{1, before_});
    for (const Range views : options_.subsets) {
      const float *weights = weights_.pixels + first_pixel(views), *measured = measured_ + first_pixel(views);
      projector_->project(views, before_, stack_);
      loops_.for_each(pixels_in(views), Multiply{weights, stack_, stack_});
      projector_->backproject(views, stack_, gradient_);
      loops_.for_each(voxels_, AddScaled{1, gradient_, data_curvature_});
      loops_.for_each(pixels_in(views), Copy{weights, stack_});
      projector_->backproject(views, stack_, gradient_);
      loops_.for_each(voxels_, AddScaled{static_cast<float>(voxel), gradient_, information_});
      loops_.for_each(pixels_in(views), Fill{0, stack_});
      measured_squares_ += loops_.sum(pixels_in(views), SumWeightedMisfit{weights, measured, stack_});
    }
  }

  /// Returns the weighted squares of the misfit.
  double find_gradient(Range subsets) {
    double squares = 0;
    for (int64_t subset = subsets.begin; subset < subsets.end; ++subset) {
      const Range views = options_.subsets[subset];
      projector_->project(views, volume_, stack_);
      squares += loops_.sum(pixels_in(views), SumWeightedMisfit{weights_.pixels + first_pixel(views),
                                                                measured_ + first_pixel(views), stack_});
      // The prior's curvature is spent by now.
      projector_->backproject(views, stack_, subset == subsets.begin ? gradient_ : edge_curvature_);
      if (subset > subsets.begin) loops_.for_each(voxels_, AddScaled{1, edge_curvature_, gradient_});
    }
    return squares;
  }

  double update(Range subsets, float rho) {
    const auto [x, y, z] = axis_weights_;
    const double usual_strength = knob("LAM", 0.5), corner = knob("EPS", 0.3);
    for_each_voxel(loops_, problem_.size(),
                   FindEdgeCurvature{{},
                                     {x, y, z},
                                     static_cast<float>(usual_strength * options_.strength),
                                     static_cast<float>(1 / options_.noise),
                                     static_cast<float>(corner),
                                     information_,
                                     volume_,
                                     edge_curvature_});
    float* change = gradient_;
    for_each_voxel(
        loops_, problem_.size(),
        FindVoxelChange{
            {}, {x, y, z}, rho, volume_, data_curvature_, edge_curvature_, mean_gradient_, relaxed_gradient_, change});
    loops_.for_each(voxels_, ChangeVoxel{change, data_curvature_, volume_, relaxed_gradient_});
    const double squares = find_gradient(subsets);
    loops_.for_each(voxels_, AverageGradients{rho, static_cast<float>(relaxation), scale_of(subsets), gradient_,
                                              mean_gradient_, relaxed_gradient_});
    return squares;
  }

  const MbirOptions& options_ = problem_.mbir.value();
  std::array<float, 3> axis_weights_{};
  double measured_squares_ = 0;
  // The paper's g, and its D x − h, which has no large terms that cancel.
  float *mean_gradient_ = volume_ + voxels_, *relaxed_gradient_ = mean_gradient_ + voxels_;
  float *gradient_ = scratch_.data(), *edge_curvature_ = gradient_ + voxels_, *before_ = edge_curvature_ + voxels_,
        *stack_ = before_ + voxels_;
  // These two last, so they lie beyond what sampled_misfit() overwrites.
  float *data_curvature_ = scratch_.data() + problem_.scratch_size() - 2 * voxels_,
        *information_ = data_curvature_ + voxels_;
};

}  // namespace

int64_t mbir_scratch_size(const SolverProblem& problem) {
  return 5 * problem.voxels() + largest_subset(problem.mbir.value()) * problem.view_pixels();
}

std::unique_ptr<Solver> mbir_solver(const SolverProblem& problem, Backend& backend,
                                    std::unique_ptr<ResidentProjector> projector, const Vec3& spacing) {
  return std::make_unique<Mbir>(problem, backend, std::move(projector), spacing);
}

}  // namespace twinvox::ct

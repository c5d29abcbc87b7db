#include "ct/iterative/mbir.h"

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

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
    measure_shadow();
  }

  void iterate(SolverProgress& progress) override {
    const std::vector<Range> updates = split({0, std::ssize(options_.subsets)}, progress.joined_subsets);
    if (progress.updates == 0) begin(updates.back());
    const double noise = effective_noise(progress.misfit);
    loops_.for_each(voxels_, Copy{volume_, before_});
    double squares = 0;
    for (const Range subsets : updates) squares += update(subsets, rho_after(progress.updates++), noise);

    loops_.for_each(voxels_, AddScaled{-1, volume_, before_});
    const double moved = loops_.sum(voxels_, Product{before_, before_});
    const double size = loops_.sum(voxels_, Product{volume_, volume_});
    progress.misfit = std::sqrt(squares / std::max(shadow_pixels_, 1.0));
    progress.residuals.push_back(shadow_squares_ > 0 ? std::sqrt(squares / shadow_squares_) : 0);
    progress.changes.push_back(moved > 0 ? std::sqrt(moved / std::max(size, moved)) : 0);
    ++progress.iterations;
    judge(progress, std::ssize(updates));
  }

 private:
  static constexpr double relaxation = 1.999;  // The paper's α, which must stay below 2.

  /// The paper's schedule for the weight of the augmented term.
  static float rho_after(int64_t updates) {
    const double ratio = pi / (relaxation * static_cast<double>(updates + 1));
    return updates == 0 ? 1 : static_cast<float>(ratio * std::sqrt(1 - ratio * ratio / 4));
  }

  /// What the volume leaves unexplained beyond the measured noise counts as noise too. Up to what an edge within a
  /// voxel can cause it counts for more, since that is alike in neighbouring views, and does not average out.
  double effective_noise(double misfit) const {
    constexpr double coherence = 15;      // As if runs of 16 views shared it.
    constexpr double least_share = 0.01;  // Of that error's square, so that a scan without noise keeps a prior.
    const double edge = options_.edge_error * options_.edge_error * shadow_weights_ / std::max(shadow_pixels_, 1.0);
    const double measured = options_.noise * options_.noise, excess = std::max(misfit * misfit - measured, 0.0);
    const double variance = measured + excess + std::clamp(coherence * excess, least_share * edge, edge);
    return variance > 0 ? std::sqrt(variance) : 1;  // The views are empty.
  }

  void judge(SolverProgress& progress, int64_t updates) const {
    // The first steps are short, so a small change means nothing yet. Across n voxels, fine detail moves by k / 1.6 n
    // of its error in update k, which adds up to three e-folds at 3 √n.
    const auto width = static_cast<double>(std::ranges::max(problem_.size()));
    if (static_cast<double>(progress.updates) < 3 * std::sqrt(width)) return;
    const auto latest = progress.changes.rbegin();
    progress.has_converged = latest[0] <= options_.tolerance ? 1 : 0;
    // Subsets that differ too much diverge. With all the views in each update, the method cannot.
    constexpr int64_t watched = 4;
    if (updates == 1 || progress.updates < (watched + 1) * updates ||
        latest[0] <= *std::max_element(latest + 1, latest + watched))
      return;
    progress.joined_subsets *= 2;
    progress.updates = 0;
  }

  void begin(Range subsets) {
    find_gradient(subsets);
    loops_.for_each(2 * voxels_, Fill{0, mean_gradient_});
    for (float* kept : {mean_gradient_, relaxed_gradient_})
      loops_.for_each(voxels_, AddScaled{scale_of(subsets), gradient_, kept});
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
    loops_.for_each(2 * voxels_, Fill{0, data_curvature_});
    for (const Range views : options_.subsets) {
      const float* weights = weights_.pixels + first_pixel(views);
      projector_->project(views, before_, stack_);
      loops_.for_each(pixels_in(views), Multiply{weights, stack_, stack_});
      projector_->backproject(views, stack_, gradient_);
      loops_.for_each(voxels_, AddScaled{1, gradient_, data_curvature_});
      loops_.for_each(pixels_in(views), Copy{weights, stack_});
      projector_->backproject(views, stack_, gradient_);
      loops_.for_each(voxels_, AddScaled{static_cast<float>(voxel), gradient_, information_});
    }
  }

  void measure_shadow() {
    std::vector<std::array<double, 3>> of_views(all_views_.size());
    parallel_for(all_views_.size(), [&](int64_t view) {
      double count = 0, weights = 0, squares = 0;
      for (int64_t at = view * problem_.view_pixels(); at < (view + 1) * problem_.view_pixels(); ++at) {
        const double integral = problem_.measured[at], weight = problem_.pixel_weights[at];
        if (integral > shadow_ && weight > 0) count += 1, weights += weight, squares += weight * integral * integral;
      }
      of_views[view] = {count, weights, squares};
    });
    for (const auto& [count, weights, squares] : of_views)
      shadow_pixels_ += count, shadow_weights_ += weights, shadow_squares_ += squares;
  }

  /// Returns the weighted squares of the misfit.
  double find_gradient(Range subsets) {
    double squares = 0;
    for (int64_t subset = subsets.begin; subset < subsets.end; ++subset) {
      const Range views = options_.subsets[subset];
      projector_->project(views, volume_, stack_);
      squares += loops_.sum(pixels_in(views), SumWeightedMisfit{shadow_, weights_.pixels + first_pixel(views),
                                                                measured_ + first_pixel(views), stack_});
      // The prior's curvature is spent by now.
      projector_->backproject(views, stack_, subset == subsets.begin ? gradient_ : edge_curvature_);
      if (subset > subsets.begin) loops_.for_each(voxels_, AddScaled{1, edge_curvature_, gradient_});
    }
    return squares;
  }

  double update(Range subsets, float rho, double noise) {
    const auto [x, y, z] = axis_weights_;
    for_each_voxel(loops_, problem_.size(),
                   FindEdgeCurvature{{},
                                     {x, y, z},
                                     static_cast<float>(prior_weight * options_.strength),
                                     static_cast<float>(1 / noise),
                                     static_cast<float>(prior_corner),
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
  float shadow_ = static_cast<float>(options_.shadow);
  double shadow_pixels_ = 0, shadow_weights_ = 0, shadow_squares_ = 0;
  // The paper's g, and its D x − h, which has no large terms that cancel.
  float *mean_gradient_ = volume_ + voxels_, *relaxed_gradient_ = mean_gradient_ + voxels_;
  float *gradient_ = scratch_.data(), *edge_curvature_ = gradient_ + voxels_, *before_ = edge_curvature_ + voxels_;
  float *data_curvature_ = before_ + voxels_, *information_ = data_curvature_ + voxels_;
  float* stack_ = information_ + voxels_;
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

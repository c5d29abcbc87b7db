#pragma once

#include <numbers>

#include "backend/solver.h"
#include "maths/solver_steps.h"

namespace twinvox {

/// The one Solver, over memory and loops of the host or of a GPU. `Loops` has:
///
///     T* adopt(span<T>)                        where the values are from now on; null if there are none
///     float* allocate(count)
///     fetch(const float*, span)                from what adopt() returned, back to its span
///     each(count, step), double sum(count, step)
///     project(views, voxels, pixels)
///     transpose(views, pixels, voxels)         overwrites the voxels, and may change the pixels
template <typename Loops>
class SolverOn final : public Solver {
 public:
  template <typename... Arguments>
  explicit SolverOn(const SolverProblem& problem, Arguments&&... arguments)
      : loops_(std::forward<Arguments>(arguments)...),
        problem_(problem),
        voxels_(problem.voxels()),
        measured_(loops_.adopt(problem.measured)),
        mask_(loops_.adopt(problem.mask)),
        penalty_weights_(loops_.adopt(problem.penalty_weights)),
        weights_{loops_.adopt(problem.column_weights), loops_.adopt(problem.pixel_weights), problem.scan.stack[0],
                 problem.view_pixels()},
        volume_(loops_.adopt(problem.state)),
        scratch_(loops_.allocate(problem.scratch_size())) {}

  void project_start() override {
    if (!problem_.sart) loops_.project(all_views(), volume_, volume_ + 3 * voxels_);
  }

  void iterate() override { problem_.sart ? relax(*problem_.sart) : descend(problem_.penalties); }

  void save(int64_t count) override { loops_.fetch(volume_, problem_.state.first(count)); }

 private:
  Range all_views() const { return {0, problem_.scan.stack[2]}; }

  /// Neighbouring views say much the same, so each subset lies about a golden section of the scan from the last.
  std::vector<Range> scattered_subsets(int64_t subset_views) const {
    std::vector<Range> subsets = split(all_views(), subset_views);
    const auto place = [&](Range subset) {
      const int64_t number = subset.begin / subset_views;
      return wrap(static_cast<double>(number) * std::numbers::phi, 1);
    };
    std::sort(subsets.begin(), subsets.end(), [&](Range a, Range b) { return place(a) < place(b); });
    return subsets;
  }

  void relax(const SartOptions& options) {
    float *change = scratch_, *coverage = change + voxels_, *misfit = coverage + voxels_;
    for (const Range views : scattered_subsets(options.subset_views)) {
      const int64_t pixels = views.size() * problem_.view_pixels();
      float* lengths = misfit + pixels;
      loops_.each(voxels_, FillWithOnes{coverage});
      loops_.project(views, coverage, lengths);
      loops_.project(views, volume_, misfit);
      loops_.each(pixels, SpreadableMisfit{weights_, views.begin * problem_.view_pixels(), options.least_length,
                                           measured_, misfit, lengths});
      loops_.transpose(views, misfit, change);
      loops_.transpose(views, lengths, coverage);
      loops_.each(voxels_,
                  RelaxVoxel{options.relaxation, options.least_coverage, options.positive, change, coverage, volume_});
    }
  }

  /// By Polak and Ribière's rule, which for a quadratic cost is plain conjugate gradients.
  void descend(const Penalties& penalties) {
    const int64_t pixels = problem_.pixels();
    float *direction = volume_ + voxels_, *before = direction + voxels_, *projected = before + voxels_;
    float *gradient = scratch_, *stiffness = gradient + voxels_, *stack = stiffness + voxels_;
    const bool is_stiff = penalties.laplacian > 0 || penalties.variation > 0;
    const auto& size = problem_.scan.frame.size;
    const PenaltyBound bound{
        {size[0], size[1], size[2]}, penalties.tikhonov, penalty_weights_, is_stiff ? stiffness : nullptr};
    if (is_stiff) {
      loops_.each(voxels_,
                  FindStiffness{bound, penalties.laplacian, penalties.variation, penalties.smoothing, volume_});
    }
    loops_.each(pixels, WeighMisfit{weights_, projected, measured_, stack});
    loops_.transpose(all_views(), stack, gradient);
    const double gain = loops_.sum(voxels_, CompleteGradient{bound, volume_, mask_, before, gradient});
    const double earlier = loops_.sum(voxels_, SquareOf{before});
    const double kept = earlier > 0 ? std::max(gain / earlier, 0.0) : 0;
    const double slope = loops_.sum(voxels_, TurnDirection{kept, gradient, before, direction});

    loops_.project(all_views(), direction, stack);
    const double curvature =
        loops_.sum(voxels_, PenaltyCurvature{bound, direction}) + loops_.sum(pixels, MisfitCurvature{weights_, stack});
    const double step = curvature > 0 ? -slope / curvature : 0;
    loops_.each(voxels_, AddMultiple{step, direction, volume_});
    loops_.each(pixels, AddMultiple{step, stack, projected});
  }

  Loops loops_;
  SolverProblem problem_;
  int64_t voxels_;
  const float *measured_, *mask_, *penalty_weights_;
  PixelWeights weights_;
  float *volume_, *scratch_;
};

}  // namespace twinvox

#include "ct/iterative.h"

#include <algorithm>
#include <numeric>

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

/// Adds up `term(index)` in an order that does not depend on the threads.
template <typename Term>
double ordered_sum(int64_t count, const Term& term) {
  const std::vector<Range> parts = split({0, count}, 1 << 15);
  std::vector<double> sums(parts.size());
  parallel_for(std::ssize(parts), [&](int64_t part) {
    double sum = 0;
    for (int64_t index = parts[part].begin; index < parts[part].end; ++index) sum += term(index);
    sums[part] = sum;
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

template <typename Visit>
void for_each_index(int64_t count, const Visit& visit) {
  ordered_sum(count, [&](int64_t index) {
    visit(index);
    return 0.0;
  });
}

/// The quadratic that touches the penalties at a volume and lies nowhere below them.
class PenaltyBound {
 public:
  PenaltyBound(const Penalties& penalties, const Size3& size, std::span<const float> volume)
      : size_(size), stride_{1, size[0], size[0] * size[1]}, tikhonov_(penalties.tikhonov) {
    if (penalties.laplacian == 0 && penalties.variation == 0) return;
    stiffness_.resize(volume.size());
    for_each_index(std::ssize(volume), [&](int64_t voxel) {
      const double slope = std::sqrt(squared_slope(volume, voxel) + penalties.smoothing * penalties.smoothing);
      stiffness_[voxel] = static_cast<float>(penalties.laplacian + penalties.variation / slope);
    });
  }

  double gradient(std::span<const float> volume, int64_t voxel) const {
    double sum = tikhonov_ * volume[voxel];
    if (stiffness_.empty()) return sum;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t place = voxel / stride_[axis] % size_[axis], before = voxel - stride_[axis];
      if (place > 0) sum += stiffness_[before] * (volume[voxel] - volume[before]);
      if (place + 1 < size_[axis]) sum += stiffness_[voxel] * (volume[voxel] - volume[voxel + stride_[axis]]);
    }
    return sum;
  }

  double curvature(std::span<const float> direction) const {
    return ordered_sum(std::ssize(direction), [&](int64_t voxel) {
      return tikhonov_ * direction[voxel] * direction[voxel] +
             (stiffness_.empty() ? 0 : stiffness_[voxel] * squared_slope(direction, voxel));
    });
  }

 private:
  double squared_slope(std::span<const float> volume, int64_t voxel) const {
    double sum = 0;
    for (int axis = 0; axis < 3; ++axis) {
      if (voxel / stride_[axis] % size_[axis] + 1 == size_[axis]) continue;
      const double difference = volume[voxel + stride_[axis]] - volume[voxel];
      sum += difference * difference;
    }
    return sum;
  }

  Size3 size_, stride_;
  double tikhonov_;
  std::vector<float> stiffness_;
};

/// Neighbouring views say much the same, so each subset lies about a golden section of the scan from the last.
std::vector<Range> scattered_subsets(int64_t views, int64_t subset_views) {
  std::vector<Range> subsets = split({0, views}, subset_views);
  std::ranges::sort(subsets, {}, [&](Range subset) {
    const int64_t number = subset.begin / subset_views;
    return wrap(static_cast<double>(number) * std::numbers::phi, 1);
  });
  return subsets;
}

}  // namespace

void iterate_sart(const IterativeProblem& problem, const SartOptions& options, std::span<float> volume) {
  const int64_t view_pixels = problem.stack[0] * problem.stack[1];
  std::vector<float> change(volume.size()), coverage(volume.size());
  for (const Range views : scattered_subsets(problem.stack[2], options.subset_views)) {
    std::vector<float> misfit(views.size() * view_pixels), lengths(misfit.size());
    std::ranges::fill(coverage, 1.0F);
    problem.projector.project(views, coverage, lengths);
    problem.projector.project(views, volume, misfit);
    for_each_index(std::ssize(misfit), [&](int64_t index) {
      const int64_t pixel = views.begin * view_pixels + index;
      const float difference = problem.weight(pixel) * (problem.measured[pixel] - misfit[index]);
      misfit[index] = lengths[index] > options.least_divisor ? difference / lengths[index] : 0;
    });
    problem.projector.transpose(views, misfit, change);
    std::ranges::fill(lengths, 1.0F);
    problem.projector.transpose(views, lengths, coverage);
    for_each_index(std::ssize(volume), [&](int64_t voxel) {
      if (coverage[voxel] > options.least_divisor)
        volume[voxel] += static_cast<float>(options.relaxation * change[voxel] / coverage[voxel]);
      if (options.positive) volume[voxel] = std::max(volume[voxel], 0.0F);
    });
  }
}

void iterate_cg(const IterativeProblem& problem, const Penalties& penalties, const CgState& state) {
  const int64_t voxels = std::ssize(state.volume), pixels = std::ssize(state.projected);
  const Range views{0, problem.stack[2]};
  std::vector<float> stack(pixels), gradient(voxels);
  for_each_index(pixels, [&](int64_t n) { stack[n] = problem.weight(n) * (state.projected[n] - problem.measured[n]); });
  problem.projector.transpose(views, stack, gradient);
  const PenaltyBound bound(penalties, problem.volume, state.volume);
  for_each_index(voxels, [&](int64_t n) { gradient[n] += static_cast<float>(bound.gradient(state.volume, n)); });

  // Polak and Ribière's rule, which for a quadratic cost is plain conjugate gradients.
  const double before = ordered_sum(voxels, [&](int64_t n) { return double{state.gradient[n]} * state.gradient[n]; });
  const double gain =
      ordered_sum(voxels, [&](int64_t n) { return double{gradient[n]} * (gradient[n] - state.gradient[n]); });
  const double kept = before > 0 ? std::max(gain / before, 0.0) : 0;
  const double slope = ordered_sum(voxels, [&](int64_t n) {
    state.gradient[n] = gradient[n];
    state.direction[n] = static_cast<float>(kept * state.direction[n] - gradient[n]);
    return double{gradient[n]} * state.direction[n];
  });

  problem.projector.project(views, state.direction, stack);
  const double curvature = bound.curvature(state.direction) + ordered_sum(pixels, [&](int64_t n) {
                             return double{problem.weight(n)} * stack[n] * stack[n];
                           });
  const double step = curvature > 0 ? -slope / curvature : 0;
  for_each_index(voxels, [&](int64_t n) { state.volume[n] += static_cast<float>(step * state.direction[n]); });
  for_each_index(pixels, [&](int64_t n) { state.projected[n] += static_cast<float>(step * stack[n]); });
}

}  // namespace twinvox::ct

#pragma once

#include <numeric>

#include "backend/solver.h"
#include "core/parallel.h"
#include "ct/projector/projector.h"

namespace twinvox::ct {

/// What SolverOn asks for.
class HostLoops {
 public:
  HostLoops(const Projector& projector, const SolverProblem& problem)
      : projector_(projector), voxels_(problem.voxels()), view_pixels_(problem.view_pixels()) {}

  template <typename T>
  static T* adopt(std::span<T> values) {
    return values.empty() ? nullptr : values.data();
  }
  float* allocate(int64_t count) { return owned_.emplace_back(count).data(); }
  static void fetch(const float* /*from*/, std::span<float> /*to*/) {}

  /// In an order that does not depend on the threads.
  template <typename Step>
  static double sum(int64_t count, const Step& step) {
    const std::vector<Range> parts = split({0, count}, 1 << 15);
    std::vector<double> sums(parts.size());
    parallel_for(std::ssize(parts), [&](int64_t part) {
      double total = 0;
      for (int64_t at = parts[part].begin; at < parts[part].end; ++at) total += step(at);
      sums[part] = total;
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }
  template <typename Step>
  static void each(int64_t count, const Step& step) {
    sum(count, [&](int64_t at) {
      step(at);
      return 0.0;
    });
  }

  void project(Range views, const float* voxels, float* pixels) const {
    projector_.project(views, {voxels, voxels_}, {pixels, views.size() * view_pixels_});
  }
  void transpose(Range views, const float* pixels, float* voxels) const {
    projector_.backproject(views, {pixels, views.size() * view_pixels_}, {voxels, voxels_});
  }

 private:
  const Projector& projector_;
  size_t voxels_, view_pixels_;
  std::vector<std::vector<float>> owned_;
};

}  // namespace twinvox::ct

#include "registration/deformable/lbfgs.h"

#include <deque>

namespace twinvox::registration {
namespace {

constexpr size_t kept_pairs = (lbfgs_vectors - 3) / 2;

/// A step, and how the gradient changed over it.
struct CurvaturePair {
  float *step, *change;
  double product = 0, share = 0;
};

/// Multiplies `direction` by the inverse Hessian that the pairs imply.
void apply_pairs(const LoopsAlgebra<float>& algebra, std::deque<CurvaturePair>& pairs, double scale,
                 const LbfgsSettings& settings, float* direction) {
  for (size_t at = pairs.size(); at-- > 0;) {
    CurvaturePair& pair = pairs[at];
    pair.share = algebra.dot(pair.step, direction) / pair.product;
    algebra.combine(-pair.share, pair.change, 1, direction);
  }
  settings.precondition(direction);
  algebra.combine(scale, direction, 0, direction);
  for (const CurvaturePair& pair : pairs)
    algebra.combine(pair.share - algebra.dot(pair.change, direction) / pair.product, pair.step, 1, direction);
}

}  // namespace

void minimise(Loops& loops, const Objective& objective, float* solution, int64_t length,
              const LbfgsSettings& settings) {
  constexpr double least_decrease = 1e-4;  // As a share of what the slope promises.
  constexpr int most_trials = 8;
  const LoopsAlgebra<float> algebra{loops, length};
  const int64_t stride = round_up(length + 32, 32);
  const RoomyBuffer memory(loops, lbfgs_vectors * stride);
  float *const gradient = memory.data(), *const direction = gradient + stride, *const start = direction + stride;
  std::vector<CurvaturePair> unused(kept_pairs);
  for (size_t k = 0; k < kept_pairs; ++k) unused[k] = {start + (2 * k + 1) * stride, start + (2 * k + 2) * stride};
  std::deque<CurvaturePair> pairs;

  double cost = objective(solution, gradient);
  const auto preconditioned = [&](const float* vector) {
    loops.for_each(length, Copy{vector, direction});
    settings.precondition(direction);
    return direction;
  };
  double scale = settings.first_step * loops.sum(length, Magnitude{preconditioned(gradient)});
  scale /= algebra.dot(direction, direction);
  for (int iteration = 0; iteration < settings.iterations && std::isfinite(scale); ++iteration) {
    algebra.combine(-1, gradient, 0, direction);
    apply_pairs(algebra, pairs, scale, settings, direction);
    const double slope = algebra.dot(gradient, direction);
    if (!(slope < 0)) return;
    if (unused.empty()) {
      unused.push_back(pairs.front());
      pairs.pop_front();
    }
    CurvaturePair pair = unused.back();
    loops.for_each(length, Copy{solution, start});
    loops.for_each(length, Copy{gradient, pair.change});

    double share = 1;
    for (int trial = 1;; ++trial) {
      algebra.combine(share, direction, 1, solution);
      const double rise = objective(solution, gradient) - cost;
      if (rise <= least_decrease * share * slope) {
        cost += rise;
        break;
      }
      loops.for_each(length, Copy{start, solution});
      if (trial == most_trials) return;
      // The lowest point of the parabola through what is known.
      share *= clamped(0.5 * share * slope / (share * slope - rise), 0.1, 0.5);
    }

    algebra.combine(share, direction, 0, pair.step);
    algebra.combine(1, gradient, -1, pair.change);
    pair.product = algebra.dot(pair.step, pair.change);
    if (!(pair.product > -1e-3 * share * slope)) continue;  // The cost does not curve upwards here.
    scale = pair.product / algebra.dot(pair.change, preconditioned(pair.change));
    pairs.push_back(pair);
    unused.pop_back();
  }
}

}  // namespace twinvox::registration

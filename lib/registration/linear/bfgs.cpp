#include "registration/linear/bfgs.h"

#include <numeric>
#include <utility>

namespace twinvox::registration {
namespace {

double inner(const Step& a, const Step& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }
double length_of(const Step& step) { return std::sqrt(inner(step, step)); }

/// a × first + b × second.
Step blend(double a, const Step& first, double b = 0, const Step& second = {}) {
  Step sum;
  for (int k = 0; k < slope_terms; ++k) sum[k] = a * first[k] + b * second[k];
  return sum;
}

/// Inverts the first rows and columns of a symmetric matrix in place, and fails unless they are positive definite.
bool invert_positive(std::array<Step, slope_terms>& matrix, int size) {
  for (int k = 0; k < size; ++k) {
    const double pivot = std::exchange(matrix[k][k], 1);
    if (!(pivot > 0)) return false;
    matrix[k] = blend(1 / pivot, matrix[k]);
    for (int row = 0; row < size; ++row) {
      const double factor = row == k ? 0 : std::exchange(matrix[row][k], 0);
      matrix[row] = blend(1, matrix[row], -factor, matrix[k]);
    }
  }
  return true;
}

class Climber {
 public:
  Climber(const MetricLevel& level, Candidate& candidate, const BfgsSettings& stopping)
      : stage_(level), candidate_(candidate), rules_(stopping), reach_(level.voxel_mm() / 2) {
    candidate.has_converged = false;
    candidate.iterations = 0;
    const double steepness = length_of(candidate.evaluation.gradient);
    is_stuck_ = !(steepness > 0);
    if (candidate.learnt_for == stopping.model || is_stuck_) return;
    candidate.learnt_for = stopping.model;
    candidate.inverse_hessian = {};
    for (int k = 0; k < slope_terms; ++k) candidate.inverse_hessian[k][k] = reach_ / steepness;
  }

  bool is_done() const { return is_stuck_ || candidate_.has_converged; }

  Affine propose() {
    const Step whole = yielding_to(candidate_.evaluation.gradient);
    share_ = std::min(1.0, reach_ / length_of(whole));
    step_ = blend(share_, whole);
    return trial_ = stage_.stepped(candidate_.pose, step_, rules_.model);
  }

  void on_message(const Evaluation& found) {
    const Evaluation before = candidate_.evaluation;
    const double length = length_of(step_), rise_before = inner(before.gradient, step_),
                 rise_after = inner(found.gradient, step_);
    ++candidate_.iterations;
    const bool has_lost_touch = found.overlap < before.overlap / 2;
    if (!has_lost_touch) learn(before.gradient, blend(1, before.gradient, -1, found.gradient));
    if (has_lost_touch || rise_before + rise_after < 0) {
      reach_ = length / 2;
    } else {
      candidate_.pose = trial_;
      candidate_.evaluation = found;
      if (rise_after > rise_before / 4) reach_ = std::clamp(2 * length, reach_, 2 * stage_.voxel_mm());
    }
    // One short step may only mean that the curvature was overrated.
    const double left = length_of(yielding_to(candidate_.evaluation.gradient));
    candidate_.has_converged = std::max(length, left) < rules_.tolerance * stage_.voxel_mm();
    is_stuck_ = !(left > 0);
  }

 private:
  Step yielding_to(const Step& moment) const {
    Step step;
    for (int k = 0; k < slope_terms; ++k) step[k] = inner(candidate_.inverse_hessian[k], moment);
    return step;
  }

  void learn(const Step& gradient, Step drop) {
    const Step expected = blend(share_, gradient);
    const double along = inner(step_, expected), found = inner(step_, drop);
    if (candidate_.iterations == 1 && found > along / 10) {
      for (Step& row : candidate_.inverse_hessian) row = blend(along / found, row);
    } else if (found < along / 5) {
      // Powell's damping keeps the curvature positive.
      const double kept = 0.8 * along / (along - found);
      drop = blend(kept, drop, 1 - kept, expected);
    }
    const Step yielded = yielding_to(drop);
    const double scale = 1 / inner(step_, drop), outer = scale * (1 + scale * inner(drop, yielded));
    for (int k = 0; k < slope_terms; ++k) {
      Step& row = candidate_.inverse_hessian[k];
      row = blend(1, row, 1, blend(outer * step_[k] - scale * yielded[k], step_, -scale * step_[k], yielded));
    }
  }

  const MetricLevel& stage_;
  Candidate& candidate_;
  const BfgsSettings& rules_;
  double reach_, share_ = 1;
  bool is_stuck_;
  Step step_{};
  Affine trial_;
};

}  // namespace

void bfgs(const MetricLevel& level, std::span<Candidate> candidates, const BfgsSettings& stopping) {
  std::vector<Affine> poses;
  for (const Candidate& candidate : candidates) poses.push_back(candidate.pose);
  std::vector<Evaluation> found = level.evaluate(poses, stopping.model);
  std::vector<Climber> climbers;
  for (size_t n = 0; n < candidates.size(); ++n) {
    candidates[n].evaluation = found[n];
    climbers.emplace_back(level, candidates[n], stopping);
  }
  for (int iteration = 0; iteration < stopping.iterations; ++iteration) {
    std::vector<Climber*> active;
    poses.clear();
    for (Climber& climber : climbers) {
      if (climber.is_done()) continue;
      active.push_back(&climber);
      poses.push_back(climber.propose());
    }
    if (active.empty()) return;
    found = level.evaluate(poses, stopping.model);
    for (size_t n = 0; n < active.size(); ++n) active[n]->on_message(found[n]);
  }
}

void measure_hessian(const MetricLevel& level, Candidate& candidate, Model model) {
  const int size = model == Model::rigid ? 6 : slope_terms;
  const double reach = level.voxel_mm() / 50;
  std::vector<Affine> poses;
  for (int k = 0; k < size; ++k) {
    Step step{};
    step[k] = reach;
    poses.push_back(level.stepped(candidate.pose, step, model));
  }
  const std::vector<Evaluation> found = level.evaluate(poses, model);
  const auto drop = [&](int along, int k) {
    return (candidate.evaluation.gradient[k] - found[along].gradient[k]) / reach;
  };
  double mean = 0;
  for (int k = 0; k < size; ++k) mean += drop(k, k) / size;
  for (const double ridge : {1e-3, 1e-2, 1e-1}) {
    std::array<Step, slope_terms> matrix{};
    for (int row = 0; row < size; ++row) {
      for (int k = 0; k < size; ++k) matrix[row][k] = (drop(row, k) + drop(k, row)) / 2 + (row == k ? ridge * mean : 0);
    }
    if (!invert_positive(matrix, size)) continue;
    candidate.inverse_hessian = matrix;
    return;
  }
}

}  // namespace twinvox::registration

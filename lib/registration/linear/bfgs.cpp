#include "registration/linear/bfgs.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <utility>

namespace twinvox::registration {
namespace {

using Vector = Eigen::Vector<double, slope_terms>;
using MatrixView = Eigen::Map<Eigen::Matrix<double, slope_terms, slope_terms>>;

/// A gradient says little of the similarity beyond the blur of its level.
constexpr double first_radius_voxels = 0.5, widest_radius_voxels = 2;

Vector gradient_of(const Evaluation& evaluation) { return Vector(evaluation.gradient.data()); }

class BfgsRun {
 public:
  BfgsRun(const MetricLevel& level, Candidate& candidate, const BfgsSettings& settings)
      : level_(level),
        candidate_(candidate),
        settings_(settings),
        inverse_hessian_(candidate.inverse_hessian.data()),
        radius_(first_radius_voxels * level.voxel_mm()) {
    candidate.has_converged = false;
    const double steepness = gradient_of(candidate.evaluation).norm();
    is_stuck_ = !(steepness > 0);
    if (candidate.learnt_for == settings.model || is_stuck_) return;
    candidate.learnt_for = settings.model;
    inverse_hessian_ = Vector::Constant(radius_ / steepness).asDiagonal();
  }

  bool is_done() const { return is_stuck_ || candidate_.has_converged; }

  Affine propose() {
    const Vector whole = inverse_hessian_ * gradient_of(candidate_.evaluation);
    share_ = std::min(1.0, radius_ / whole.norm());
    step_ = share_ * whole;
    return trial_ = level_.stepped(candidate_.pose, {step_.data(), slope_terms}, settings_.model);
  }

  /// Takes the evaluation of the pose that was proposed.
  void update(const Evaluation& found) {
    const Vector before = gradient_of(candidate_.evaluation), after = gradient_of(found);
    const double length = step_.norm(), rise_before = before.dot(step_), rise_after = after.dot(step_);
    const bool is_first = std::exchange(is_first_, false),
               lost_overlap = found.overlap < candidate_.evaluation.overlap / 2;
    if (!lost_overlap) update_hessian(share_ * before, before - after, is_first);
    if (lost_overlap || rise_before + rise_after < 0) {
      radius_ = length / 2;
    } else {
      candidate_.pose = trial_;
      candidate_.evaluation = found;
      if (rise_after > rise_before / 4)
        radius_ = std::clamp(2 * length, radius_, widest_radius_voxels * level_.voxel_mm());
    }
    // One short step may only mean that the Hessian was overrated.
    const double left = (inverse_hessian_ * gradient_of(candidate_.evaluation)).norm();
    candidate_.has_converged = std::max(length, left) < settings_.tolerance_voxels * level_.voxel_mm();
    is_stuck_ = !(left > 0);
  }

 private:
  /// From how far the gradient should have dropped over the step, and how far it did.
  void update_hessian(const Vector& expected, Vector drop, bool is_first) {
    // The first step sets the scale. Later ones keep a share of the curvature along them, so that it stays positive.
    constexpr double largest_rescaling = 10, least_curvature_share = 0.2;
    const double along = step_.dot(expected), found = step_.dot(drop);
    if (is_first && found > along / largest_rescaling) {
      inverse_hessian_ *= along / found;
    } else if (found < least_curvature_share * along) {
      const double kept = (1 - least_curvature_share) * along / (along - found);
      drop = kept * drop + (1 - kept) * expected;
    }
    const double rho = 1 / step_.dot(drop);
    const Vector image = rho * (inverse_hessian_ * drop);
    inverse_hessian_ += (rho * (1 + drop.dot(image)) * step_ - image) * step_.transpose() - step_ * image.transpose();
  }

  const MetricLevel& level_;
  Candidate& candidate_;
  const BfgsSettings& settings_;
  MatrixView inverse_hessian_;
  double radius_, share_ = 1;
  bool is_stuck_, is_first_ = true;
  Vector step_ = Vector::Zero();
  Affine trial_;
};

}  // namespace

void bfgs(const MetricLevel& level, std::span<Candidate> candidates, const BfgsSettings& settings) {
  auto poses = transformed<Affine>(candidates, &Candidate::pose);
  std::vector<Evaluation> found = level.evaluate(poses, settings.model);
  std::vector<BfgsRun> runs;
  for (size_t n = 0; n < candidates.size(); ++n) {
    candidates[n].evaluation = found[n];
    runs.emplace_back(level, candidates[n], settings);
  }
  for (int iteration = 0; iteration < settings.iterations; ++iteration) {
    std::vector<BfgsRun*> active;
    poses.clear();
    for (BfgsRun& run : runs) {
      if (run.is_done()) continue;
      active.push_back(&run);
      poses.push_back(run.propose());
    }
    if (active.empty()) return;
    found = level.evaluate(poses, settings.model);
    for (size_t n = 0; n < active.size(); ++n) active[n]->update(found[n]);
  }
}

void measure_hessian(const MetricLevel& level, Candidate& candidate, Model model) {
  constexpr double difference_voxels = 0.02;       // Short beside the level's blur, and long beside a float's rounding.
  constexpr double ridges[] = {1e-3, 1e-2, 1e-1};  // Shares of the mean diagonal, tried until it is positive definite.
  const int size = model == Model::rigid ? 6 : slope_terms;
  const double difference_mm = difference_voxels * level.voxel_mm();
  std::vector<Affine> poses;
  for (int k = 0; k < size; ++k) {
    Step step{};
    step[k] = difference_mm;
    poses.push_back(level.stepped(candidate.pose, step, model));
  }
  const std::vector<Evaluation> found = level.evaluate(poses, model);
  Eigen::MatrixXd drops(size, size);
  for (int k = 0; k < size; ++k)
    drops.col(k) = (gradient_of(candidate.evaluation) - gradient_of(found[k])).head(size) / difference_mm;
  const Eigen::MatrixXd identity = Eigen::MatrixXd::Identity(size, size);
  for (const double ridge : ridges) {
    const Eigen::LLT<Eigen::MatrixXd> factors((drops + drops.transpose()) / 2 +
                                              ridge * drops.diagonal().mean() * identity);
    if (factors.info() != Eigen::Success || drops.hasNaN()) continue;
    MatrixView(candidate.inverse_hessian.data()).setZero().topLeftCorner(size, size) = factors.solve(identity);
    return;
  }
}

}  // namespace twinvox::registration

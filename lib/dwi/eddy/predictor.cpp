#include "dwi/eddy/predictor.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "core/parallel.h"
#include "core/split_mix.h"

namespace twinvox {
namespace {

using Eigen::MatrixXd;
using Eigen::Vector4d;
using Eigen::VectorXd;

const Vector4d usual_values(Hyperparameters{}.values.data());
/// Bounds on Hyperparameters::values, which keep the covariance fit to factorise.
const Vector4d lowest_values{-1.5, -2, -7, -3}, highest_values{1.1, 2, 4, 5};

class GaussianProcess {
 public:
  /// Without samples it has no cost().
  GaussianProcess(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                  const std::vector<int64_t>& volumes, std::span<const float> samples, double usual_log_b)
      : settings_(problem.settings.predictor), count_(std::ssize(volumes)), angles_(count_, count_), log_b_(count_) {
    const int64_t voxels = std::ssize(samples) / problem.volumes();
    MatrixXd signals(voxels, count_);
    std::vector<Vec3> gradients;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t n = volumes[i];
      gradients.push_back(gradient_in_head(parameters[n], problem.scans[n]));
      log_b_[i] = std::log(problem.scans[n].b) - usual_log_b;
      std::copy_n(samples.data() + n * voxels, voxels, signals.col(i).data());
      for (int64_t j = 0; j <= i; ++j) angles_(i, j) = gradient_angle(gradients[i], gradients[j]);
    }
    constexpr int64_t band = 8;
    scatter_.resize(count_, count_);
    parallel_for((count_ + band - 1) / band, [&](int64_t k) {
      const int64_t first = k * band, width = std::min(band, count_ - first);
      scatter_.middleCols(first, width).noalias() = signals.transpose() * signals.middleCols(first, width);
    });
  }

  /// The inverse of the covariance.
  MatrixXd precision(const Vector4d& at, double noise_factor, double* log_determinant = nullptr) const {
    // The mean over directions is a second, far larger process that is smooth in b. It gives each shell a free
    // mean, and needs no shells.
    constexpr double mean_variance = 1000, mean_width = 0.8;
    constexpr double level_variance = 1e5;  // Keeps noisy predictions from shrinking towards zero.
    const double range = std::exp(at[0]), width = std::exp(at[1]);
    MatrixXd covariance = MatrixXd::Zero(count_, count_);
    double apart = 0, alike = 1, mean = mean_variance;
    for (int64_t j = 0; j < count_; ++j) {
      for (int64_t i = j; i < count_; ++i) {
        if (const double next = 0.5 * std::pow(log_b_[i] - log_b_[j], 2); next != apart) {
          apart = next;
          alike = std::exp(-apart / (width * width));
          mean = mean_variance * std::exp(-apart / (mean_width * mean_width));
        }
        // A gradient and its opposite give one signal. Counting both angles keeps the matrix positive definite.
        const double both_ways = angular(angles_(i, j) / range) + angular((pi - angles_(i, j)) / range);
        covariance(i, j) = both_ways * alike + mean + level_variance;
      }
    }
    // With very little noise, rounding can still defeat the factorisation.
    const VectorXd noise = noise_factor * (at[2] + at[3] * log_b_.array()).exp();
    Eigen::LLT<MatrixXd> factors;
    for (double share = 1; share == 1 || factors.info() != Eigen::Success; share *= 2) {
      covariance.diagonal() += share * noise;
      factors.compute(covariance);
    }
    if (log_determinant != nullptr) *log_determinant = 2 * factors.matrixLLT().diagonal().array().log().sum();
    return factors.solve(MatrixXd::Identity(count_, count_));
  }

  double cost(const Vector4d& at) const {
    constexpr double tiny = 1e-300, prior_weight = 1e-4;  // The prior settles what the data leave open.
    double log_determinant = 0;
    const MatrixXd inverse = precision(at, 1, &log_determinant);
    const double prior = prior_weight * (at - usual_values).squaredNorm();
    if (settings_.cost == PredictorCost::marginal_likelihood) {
      return prior + log_determinant / count_ + std::log(std::max(inverse.cwiseProduct(scatter_).sum(), tiny));
    }
    const MatrixXd product = inverse * scatter_;
    const Eigen::ArrayXd diagonal = inverse.diagonal();
    const Eigen::ArrayXd errors = (product.cwiseProduct(inverse).rowwise().sum().array() / diagonal.square()).max(tiny);
    if (settings_.cost == PredictorCost::cross_validation) return prior + std::log(errors.sum());
    return prior + std::log((errors * diagonal).sum()) - diagonal.log().mean();
  }

 private:
  double angular(double ratio) const {
    if (settings_.covariance == Covariance::exponential) return std::exp(-ratio);
    return ratio < 1 ? 1 - 1.5 * ratio + 0.5 * ratio * ratio * ratio : 0;
  }

  PredictorSettings settings_;
  int64_t count_;
  MatrixXd angles_, scatter_;
  VectorXd log_b_;
};

/// One step of Newton's method, on differences. Unlike a simplex search it moves smoothly with the data, so that
/// rounding cannot send two backends to different predictors.
Vector4d improved(const GaussianProcess& process, const Vector4d& at) {
  constexpr double h = 0.1;  // A tenth more or less of each, since they are logarithms.
  // Levenberg's damping. Starting from half the gradient's length keeps a step near 2 or below.
  constexpr double least_damping = 1e-4, most_damping = 1e3, damping_growth = 4, cost_rounding = 1e-6;
  std::vector<Vector4d> points{at};
  for (int i = 0; i < 4; ++i) {
    points.emplace_back(at + h * Vector4d::Unit(i));
    points.emplace_back(at - h * Vector4d::Unit(i));
  }
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < i; ++j) points.emplace_back(at + h * (Vector4d::Unit(i) + Vector4d::Unit(j)));
  }
  std::vector<double> costs(points.size());
  parallel_for(std::ssize(points), [&](int64_t k) { costs[k] = process.cost(points[k]); });
  VectorXd gradient(4);
  MatrixXd hessian = MatrixXd::Zero(4, 4);
  for (int i = 0, pair = 9; i < 4; ++i) {
    gradient[i] = (costs[1 + 2 * i] - costs[2 + 2 * i]) / (2 * h);
    hessian(i, i) = (costs[1 + 2 * i] + costs[2 + 2 * i] - 2 * costs[0]) / (h * h);
    for (int j = 0; j < i; ++j) {
      hessian(i, j) = (costs[pair++] - costs[1 + 2 * i] - costs[1 + 2 * j] + costs[0]) / (h * h);
    }
  }
  for (double damping = least_damping + 0.5 * gradient.norm(); damping < most_damping; damping *= damping_growth) {
    const Eigen::LLT<MatrixXd> factors(hessian + damping * MatrixXd::Identity(4, 4));
    if (factors.info() != Eigen::Success) continue;
    const MatrixXd step = factors.solve(MatrixXd(gradient));
    Vector4d next = (at - step.col(0)).cwiseMax(lowest_values).cwiseMin(highest_values);
    if (process.cost(next) <= costs[0] + cost_rounding) return next;
  }
  return at;
}

/// The fit takes time as the cube of its volumes, and this many fix four numbers well. Each shell has its share.
std::vector<int64_t> fitted_volumes(const EddyProblem& problem, std::vector<int64_t> weighted) {
  constexpr size_t most = 100;
  if (weighted.size() <= most) return weighted;
  std::ranges::sort(weighted, {}, [&](int64_t n) {
    return std::pair(problem.merged_shell_of[n], SplitMix{static_cast<std::uint64_t>(n)}());
  });
  return transformed<int64_t>(spread_over(std::ssize(weighted), most), [&](int64_t k) { return weighted[k]; });
}

}  // namespace

std::vector<float> mean_weights(const EddyProblem& problem) {
  std::vector<float> weights(problem.volumes() * problem.volumes());
  for (const Shell& shell : problem.merged_shells) {
    const int64_t others = std::ssize(shell.volumes) - 1;
    for (const int64_t n : shell.volumes) {
      for (const int64_t m : shell.volumes) {
        weights[n * problem.volumes() + m] = others == 0 ? 1 : n == m ? 0 : 1.0F / others;
      }
    }
  }
  return weights;
}

std::vector<float> gaussian_process_weights(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                                            std::span<const float> samples, double noise_factor,
                                            Hyperparameters& hyperparameters) {
  std::vector<float> weights = mean_weights(problem);
  const auto volumes = indices_where(problem.volumes(), [&](int64_t n) { return problem.scans[n].is_weighted(); });
  if (volumes.size() < 3) return weights;

  double usual_log_b = 0;
  for (const int64_t n : volumes) usual_log_b += std::log(problem.scans[n].b) / volumes.size();
  const GaussianProcess sampled(problem, parameters, fitted_volumes(problem, volumes), samples, usual_log_b);
  Vector4d at(hyperparameters.values.data());
  constexpr int first_fit_steps = 3;  // Later fits start near their answer.
  for (int step = 0; step < (hyperparameters.fitted ? 1 : first_fit_steps); ++step) at = improved(sampled, at);
  hyperparameters = {{at[0], at[1], at[2], at[3]}, true};

  const MatrixXd precision = GaussianProcess(problem, parameters, volumes, {}, usual_log_b).precision(at, noise_factor);
  for (int64_t i = 0; i < precision.rows(); ++i) {
    for (int64_t j = 0; j < precision.rows(); ++j) {
      weights[volumes[i] * problem.volumes() + volumes[j]] = i == j ? 0 : -precision(i, j) / precision(i, i);
    }
  }
  return weights;
}

}  // namespace twinvox

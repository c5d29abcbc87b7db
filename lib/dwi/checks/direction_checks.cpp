#include "dwi/checks/image_checks.h"

#include <fmt/format.h>

#include <Eigen/Core>

#include "dwi/checks/axis_changes.h"
#include "numerics/chain_system.h"

namespace twinvox {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// Higher shells are little like tensors, and may hold only noise.
constexpr double highest_checked_b = 4500;

/// How the signal of a run's weighted volumes varies with their directions, and with nothing else.
class AngularSignal {
 public:
  AngularSignal(const EddyProblem& problem, std::span<const VolumeParameters> parameters, const AcquisitionRun& run,
                std::span<const float> samples)
      : problem_(problem), parameters_(parameters) {
    constexpr size_t most_volumes = 200;  // The work grows as their square.
    std::ranges::copy_if(run.volumes, std::back_inserter(volumes_), [&](int64_t n) {
      return problem.scans[n].is_weighted() && problem.scans[n].b <= highest_checked_b && problem.is_registered(n) &&
             volumes_.size() < most_volumes;
    });
    const int64_t voxels = std::ssize(samples) / problem.volumes(), count = std::ssize(volumes_);
    signals_.resize(count, voxels);
    for (int64_t i = 0; i < count; ++i)
      signals_.row(i) = Eigen::Map<const Eigen::RowVectorXf>(&samples[volumes_[i] * voxels], voxels).cast<double>();
    const VectorXd brightness = signals_.colwise().sum().transpose().normalized();
    find_isotropic_part();
    remove_isotropic_part(signals_);
    signals_ -= (signals_ * brightness) * brightness.transpose();  // A volume's gain.
    signals_ = signals_.rowwise().norm().cwiseMax(1e-30).cwiseInverse().asDiagonal() * signals_;
    remove_isotropic_part(signals_);
  }

  int64_t freedom() const { return std::ssize(volumes_) - std::ssize(isotropic_); }
  bool describes_tensors() const { return freedom() >= 5 && signals_.squaredNorm() > 0; }

  /// The anisotropic part of a tensor, for each voxel.
  MatrixXd tensors() const {
    const MatrixXd harmonics = design({});
    constexpr double ridge_share = 1e-3;  // Of the trace, for directions that leave a harmonic open.
    MatrixXd normal = harmonics.transpose() * harmonics;
    normal.diagonal().array() += ridge_share * normal.trace() + 1e-9;
    return ChainSystem::inverse(normal) * (harmonics.transpose() * signals_);
  }

  /// With what some tensors predict, if the table is changed so.
  double correlation(const MatrixXd& tensors, const AxisChange& change) const {
    const MatrixXd predicted = design(change) * tensors;
    return predicted.cwiseProduct(signals_).sum() / std::max(predicted.norm() * signals_.norm(), 1e-30);
  }

  /// The share of the variance that tensors explain beyond chance.
  double share_in_table() const {
    const double chance = 5.0 / freedom();
    return (std::pow(correlation(tensors(), {}), 2) - chance) / (1 - chance);
  }

  /// The share that they would explain with the right table, as far as the volumes' likeness to each other shows.
  double share_in_images() const {
    const MatrixXd products = signals_ * signals_.transpose();
    const double concentration = products.squaredNorm() / std::pow(products.trace(), 2);
    const double of_noise = 1.0 / freedom() + 2.0 / signals_.cols();
    return std::sqrt(std::clamp((concentration - of_noise) / (1.0 / 5 - 1.0 / freedom()), 0.0, 1.0));
  }

 private:
  /// An orthonormal basis: each shell's mean, and its trend with b where b varies.
  void find_isotropic_part() {
    constexpr double least_log_b_spread = 0.05;  // Less is the jitter within a shell.
    for (int shell = 0; shell < std::ssize(problem_.merged_shells); ++shell) {
      VectorXd members = VectorXd::Zero(std::ssize(volumes_)), trend = members;
      for (int64_t i = 0; i < members.size(); ++i) {
        if (problem_.merged_shell_of[volumes_[i]] == shell)
          members[i] = 1, trend[i] = std::log(problem_.scans[volumes_[i]].b);
      }
      if (members.sum() == 0) continue;
      trend -= members * (trend.sum() / members.sum());
      isotropic_.push_back(members.normalized());
      if (trend.cwiseAbs().maxCoeff() > least_log_b_spread) isotropic_.push_back(trend.normalized());
    }
  }

  void remove_isotropic_part(MatrixXd& by_volume) const {
    for (const VectorXd& direction : isotropic_) by_volume -= direction * (direction.transpose() * by_volume).eval();
  }

  MatrixXd design(const AxisChange& change) const {
    MatrixXd harmonics(volumes_.size(), 5);
    for (int64_t i = 0; i < harmonics.rows(); ++i) {
      Encoding scan = problem_.scans[volumes_[i]];
      scan.gradient = change(scan.gradient);
      harmonics.row(i) = Eigen::Map<const Eigen::RowVectorXd>(
          even_harmonics(gradient_in_head(parameters_[volumes_[i]], scan)).data(), 5);
    }
    remove_isotropic_part(harmonics);
    return harmonics;
  }

  const EddyProblem& problem_;
  std::span<const VolumeParameters> parameters_;
  std::vector<int64_t> volumes_;
  std::vector<VectorXd> isotropic_;
  MatrixXd signals_;  // Volumes × voxels.
};

bool contradicts_table(const AngularSignal& signal, bool is_denoised) {
  // With fewer volumes, any table fits by chance.
  constexpr int64_t least_freedom = 10;
  if (signal.freedom() < least_freedom) return false;
  const double possible = signal.share_in_images();
  // Of the variance: the images must show fibres, and the table must miss most of that.
  constexpr double least_possible_share = 0.35, least_found_share = 0.35;
  // What denoising leaves of the noise makes the volumes as alike as fibres do.
  const double expected = is_denoised ? least_possible_share : possible;
  return possible > least_possible_share && signal.share_in_table() < least_found_share * expected;
}

/// The change of the table under which the signal follows the tensors, if it clearly does not as it stands.
std::optional<AxisChange> better_axes(const AngularSignal& signal, const MatrixXd& tensors) {
  const std::vector<AxisChange> changes = axis_changes();
  std::vector<double> correlations(changes.size());
  parallel_for(std::ssize(changes), [&](int64_t k) { correlations[k] = signal.correlation(tensors, changes[k]); });
  const auto best = std::ranges::max_element(correlations);
  constexpr double least_correlation = 0.15, near_best_ratio = 0.75;  // Weaker or closer matches may be noise.
  if (*best < least_correlation || correlations.front() > near_best_ratio * *best) return std::nullopt;
  return changes[best - correlations.begin()];
}

}  // namespace

void check_directions(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                      std::span<const float> samples, Monitor& monitor) {
  constexpr int64_t fewest_voxels = 100;  // Fewer correlate by chance.
  if (std::ssize(samples) < fewest_voxels * problem.volumes()) return;
  const AcquisitionRun* first = nullptr;
  MatrixXd tensors;
  for (const AcquisitionRun& run : problem.runs) {
    const AngularSignal signal(problem, parameters, run, samples);
    if (!signal.describes_tensors()) continue;
    if (contradicts_table(signal, problem.is_denoised)) {
      monitor.warn(fmt::format(
          "the contrast of {} does not follow its gradient directions. Unless the object has no fibres, the bvecs are "
          "another series', or in another order than the volumes; convert the series again",
          run.name));
    } else if (first == nullptr) {
      first = &run;
      tensors = signal.tensors();
    } else if (const std::optional<AxisChange> change = better_axes(signal, tensors)) {
      monitor.warn(fmt::format(
          "the gradient directions of {0} contradict those of {1}, which lowers FA and turns the fibres. The images "
          "agree if the rows x, y, z of the bvecs of {0} become {2}. Find out which table is wrong, mend it, and run "
          "again",
          run.name, first->name, change->text()));
    }
  }
}

}  // namespace twinvox

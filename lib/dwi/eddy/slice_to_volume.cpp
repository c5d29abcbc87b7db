#include "dwi/eddy/update.h"

#include "core/parallel.h"
#include "dwi/eddy/normal_equations.h"

// The unknowns of a volume are six for each cosine, scaled as in update.cpp.

namespace twinvox {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// One volume's part in the step.
struct Trajectory {
  NormalEquations equations;
  VectorXd present;
  double amplitude = 1;  ///< Expected of its slowest cosine.
  VectorXd precision, seen;
  MatrixXd covariance;
};

class SliceToVolumeStep {
 public:
  SliceToVolumeStep(const EddyProblem& problem, const Residuals& residuals,
                    std::span<const VolumeParameters> parameters, std::vector<RigidParameters>& excitation_offsets)
      : problem_(problem),
        residuals_(residuals),
        parameters_(parameters),
        excitation_offsets_(excitation_offsets),
        units_(step_units(problem, residuals)),
        excitations_(std::ssize(problem.slice_groups)),
        order_(problem.settings.within.order),
        width_(order_ * rigid_parameters),
        cosines_(excitations_, order_),
        roughness_(width_) {
    for (int64_t k = 0; k < order_; ++k) {
      for (int64_t e = 0; e < excitations_; ++e) cosines_(e, k) = std::cos(pi * (k + 1) * (e + 0.5) / excitations_);
      roughness_.segment(k * rigid_parameters, rigid_parameters)
          .setConstant(std::pow(1 + std::pow((k + 1) / 2.0, 2), 2));
    }
  }

  SliceSums take(double lambda) {
    SliceSums left = residuals_.sums;
    for (const Shell& shell : problem_.merged_shells) {
      if (shell.volumes.size() < 2 || !problem_.is_registered(shell.volumes.front())) continue;
      std::vector<Trajectory> members = trajectories(shell, lambda);
      const VectorXd common = fit_amplitudes(members);
      for (size_t i = 0; i < members.size(); ++i) apply(shell.volumes[i], members[i], common, left);
    }
    return left;
  }

 private:
  /// The sums of all usable slices, with columns for the cosines before their own.
  MatrixXd products_over_time(int64_t n) const {
    constexpr int rigid = rigid_parameters;
    const int columns = column_count(residuals_.sums.terms);
    const std::vector<bool> usable = usable_slices(residuals_, n);
    const auto scale = units_.head<rigid>().asDiagonal();
    MatrixXd all = MatrixXd::Zero(width_ + columns, width_ + columns);
    for (int64_t e = 0; e < excitations_; ++e) {
      MatrixXd own = MatrixXd::Zero(columns, columns);
      for (const int64_t z : problem_.slice_groups[e]) {
        if (usable[z]) add_products(residuals_.sums.of(n, z), own);
      }
      all.bottomRightCorner(columns, columns) += own;
      const MatrixXd mixed = own.leftCols(rigid) * scale, pure = scale * mixed.topRows(rigid);
      for (int64_t k = 0; k < order_; ++k) {
        all.block(width_, k * rigid, columns, rigid) += cosines_(e, k) * mixed;
        for (int64_t l = 0; l <= k; ++l)
          all.block(k * rigid, l * rigid, rigid, rigid) += cosines_(e, k) * cosines_(e, l) * pure;
      }
    }
    return all.selfadjointView<Eigen::Lower>();
  }

  /// What the images say of the cosines, whatever the volume's mean pose, field and gain turn out to be.
  NormalEquations equations_over_time(int64_t n) const {
    const int terms = residuals_.sums.terms;
    const NormalEquations whole = normal_equations(residuals_, n, parameters_[n].pose, units_);
    if (whole.hessian.isZero(0)) return empty_equations(width_);
    MatrixXd all = products_over_time(n);
    const auto eliminate = [&](int column) {
      const VectorXd pivot = all.col(width_ + column);
      if (pivot[width_ + column] > 0) all -= pivot * (pivot.transpose() / pivot[width_ + column]);
    };
    constexpr double ridge_share = 1e-4;  // The sums are floats, and some columns are nearly the same.
    all.diagonal() *= 1 + ridge_share;
    for (int column = 0; column < rigid_parameters + problem_.terms_of(n); ++column) eliminate(column);
    eliminate(column_of(Extra::prediction, terms));
    return {all.topLeftCorner(width_, width_), all.col(width_ + column_of(Extra::residual, terms)).head(width_),
            whole.variance, whole.inflation};
  }

  std::vector<Trajectory> trajectories(const Shell& shell, double lambda) const {
    std::vector<Trajectory> members(shell.volumes.size());
    std::vector<double> inflations(members.size());
    parallel_for(std::ssize(members), [&](int64_t i) {
      members[i] = {.equations = equations_over_time(shell.volumes[i]), .present = coefficients_of(shell.volumes[i])};
      inflations[i] = members[i].equations.inflation;
    });
    constexpr double least_lambda = 1e-3;  // Without any prior, unseen cosines would be free.
    const double noise_factor = std::max(lambda, least_lambda) * variance_factor(inflations);
    for (Trajectory& member : members) {
      // As in update.cpp, the others move too.
      member.equations.hessian *= members.size() / (members.size() - 1.0) / (noise_factor * member.equations.variance);
      member.equations.rhs /= noise_factor * member.equations.variance;
    }
    return members;
  }

  VectorXd coefficients_of(int64_t n) const {
    VectorXd coefficients = VectorXd::Zero(width_);
    for (int64_t at = 0; at < width_; ++at) {
      const int64_t k = at / rigid_parameters, place = at % rigid_parameters;
      for (int64_t e = 0; e < excitations_; ++e)
        coefficients[at] += cosines_(e, k) * excitation_offsets_[n * excitations_ + e][place];
      coefficients[at] *= 2 / (excitations_ * units_[place]);
    }
    return coefficients;
  }

  /// Alternates between the steps and MacKay's update of the amplitudes. Returns the part of the step that all share.
  VectorXd fit_amplitudes(std::vector<Trajectory>& members) const {
    constexpr int rounds = 6;
    constexpr double least_amplitude = 0.02;  // In mm. From zero, a still volume could never start to move.
    VectorXd common;
    for (int round = 0; round < rounds; ++round) {
      parallel_for(std::ssize(members), [&](int64_t i) {
        Trajectory& member = members[i];
        member.precision = roughness_ / (member.amplitude * member.amplitude);
        member.covariance = ChainSystem::inverse(member.equations.hessian + MatrixXd(member.precision.asDiagonal()));
      });
      common = common_step(members);
      for (Trajectory& member : members) {
        member.seen =
            member.covariance * (member.equations.rhs - member.precision.cwiseProduct(member.present + common));
        const VectorXd total = member.present + common + member.seen;
        const double determined = width_ - member.covariance.diagonal().dot(member.precision);
        member.amplitude =
            std::sqrt(least_amplitude * least_amplitude + total.dot(roughness_.cwiseProduct(total)) / (determined + 1));
      }
    }
    return common;
  }

  VectorXd common_step(const std::vector<Trajectory>& members) const {
    MatrixXd hessian = roughness_.asDiagonal();
    VectorXd rhs = VectorXd::Zero(width_);
    for (const Trajectory& member : members) {
      const MatrixXd shrinkage = member.precision.asDiagonal() * member.covariance;
      const MatrixXd information = shrinkage * member.equations.hessian;
      hessian += information;
      rhs -= information * member.present + shrinkage * member.equations.rhs;
    }
    return ChainSystem::inverse(hessian) * rhs;
  }

  RigidParameters offset_at(const VectorXd& coefficients, int64_t excitation) const {
    RigidParameters offset{};
    for (int64_t at = 0; at < width_; ++at) {
      const int64_t place = at % rigid_parameters;
      offset[place] += cosines_(excitation, at / rigid_parameters) * coefficients[at] * units_[place];
    }
    return offset;
  }

  void apply(int64_t n, const Trajectory& member, const VectorXd& common, SliceSums& sums) const {
    constexpr double longest = 8;  // In mm. The linearisation holds no further.
    const VectorXd step = common + member.seen;
    if (!step.allFinite()) return;
    const double share = longest / std::max(step.norm(), longest);
    const VectorXd total = member.present + share * step, seen = share * member.seen;
    for (int64_t e = 0; e < excitations_; ++e) {
      excitation_offsets_[n * excitations_ + e] = offset_at(total, e);
      const RigidParameters explained = offset_at(seen, e);
      for (const int64_t z : problem_.slice_groups[e]) sums.take_from_residual(n, z, explained);
    }
  }

  const EddyProblem& problem_;
  const Residuals& residuals_;
  std::span<const VolumeParameters> parameters_;
  std::vector<RigidParameters>& excitation_offsets_;
  VectorXd units_;
  int64_t excitations_, order_, width_;
  MatrixXd cosines_;
  VectorXd roughness_;  // The inverse of each unknown's expected share of the variance.
};

}  // namespace

SliceSums update_slice_to_volume(const EddyProblem& problem, const Residuals& residuals,
                                 std::span<const VolumeParameters> parameters, double lambda,
                                 std::vector<RigidParameters>& excitation_offsets) {
  return SliceToVolumeStep(problem, residuals, parameters, excitation_offsets).take(lambda);
}

}  // namespace twinvox

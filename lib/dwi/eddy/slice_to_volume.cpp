#include "dwi/eddy/slice_to_volume.h"

#include "core/parallel.h"
#include "dwi/eddy/normal_equations.h"
#include "numerics/statistics.h"

// The unknowns of a volume are six for each cosine, scaled as in update.cpp.

namespace twinvox {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// One volume's part in the step.
struct Trajectory {
  NormalEquations bowl;
  VectorXd present;
  double size = 1;  ///< The expected amplitude of its slowest cosine.
  VectorXd precision, seen;
  MatrixXd covariance;
};

class StrayStep {
 public:
  StrayStep(const EddyProblem& problem, const Residuals& evidence, std::span<const VolumeParameters> parameters,
            std::vector<RigidParameters>& excitation_offsets)
      : problem_(problem),
        evidence_(evidence),
        parameters_(parameters),
        excitation_offsets_(excitation_offsets),
        units_(step_units(problem, evidence)),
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
    SliceSums left = evidence_.sums;
    for (const Shell& pool : problem_.merged_shells) {
      if (pool.volumes.size() < 2 || !problem_.is_registered(pool.volumes.front())) continue;
      std::vector<Trajectory> members = weighed(pool, lambda);
      const VectorXd common = settle(members);
      for (size_t i = 0; i < members.size(); ++i) apply(pool.volumes[i], members[i], common, left);
    }
    return left;
  }

 private:
  /// The sums of all usable slices, with columns for the cosines before their own.
  MatrixXd products_over_time(int64_t n) const {
    constexpr int six = rigid_parameters;
    const int columns = column_count(evidence_.sums.terms);
    const std::vector<bool> usable = usable_slices(evidence_, n);
    const auto scale = units_.head<six>().asDiagonal();
    MatrixXd all = MatrixXd::Zero(width_ + columns, width_ + columns);
    for (int64_t e = 0; e < excitations_; ++e) {
      MatrixXd own = MatrixXd::Zero(columns, columns);
      for (const int64_t z : problem_.slice_groups[e]) {
        if (usable[z]) add_products(evidence_.sums.of(n, z), own);
      }
      all.bottomRightCorner(columns, columns) += own;
      const MatrixXd mixed = own.leftCols(six) * scale, pure = scale * mixed.topRows(six);
      for (int64_t k = 0; k < order_; ++k) {
        all.block(width_, k * six, columns, six) += cosines_(e, k) * mixed;
        for (int64_t l = 0; l <= k; ++l)
          all.block(k * six, l * six, six, six) += cosines_(e, k) * cosines_(e, l) * pure;
      }
    }
    return all.selfadjointView<Eigen::Lower>();
  }

  /// What the images say of the cosines, whatever the volume's mean pose, field and gain turn out to be.
  NormalEquations bowl_over_time(int64_t n) const {
    const int terms = evidence_.sums.terms;
    const NormalEquations whole = bowl_of(evidence_, n, parameters_[n].pose, units_);
    if (whole.curvature.isZero(0)) return flat_bowl(width_);
    MatrixXd all = products_over_time(n);
    const auto eliminate = [&](int column) {
      const VectorXd pivot = all.col(width_ + column);
      if (pivot[width_ + column] > 0) all -= pivot * (pivot.transpose() / pivot[width_ + column]);
    };
    all.diagonal() *= 1 + 1e-4;  // The sums are floats, and some columns are nearly the same.
    for (int column = 0; column < rigid_parameters + problem_.terms_of(n); ++column) eliminate(column);
    eliminate(column_of(Extra::prediction, terms));
    return {all.topLeftCorner(width_, width_), all.col(width_ + column_of(Extra::residual, terms)).head(width_),
            whole.variance, whole.inflation};
  }

  std::vector<Trajectory> weighed(const Shell& pool, double lambda) const {
    std::vector<Trajectory> members(pool.volumes.size());
    std::vector<double> inflations(members.size());
    parallel_for(std::ssize(members), [&](int64_t i) {
      members[i] = {.bowl = bowl_over_time(pool.volumes[i]), .present = coefficients_of(pool.volumes[i])};
      inflations[i] = members[i].bowl.inflation;
    });
    // The slabs' disagreement counts double, as in update.cpp.
    const double warning = std::max(lambda, 1e-3) * 2 * std::max(1.0, median(inflations));
    for (Trajectory& member : members) {
      // As in update.cpp, the others move too.
      member.bowl.curvature *= members.size() / (members.size() - 1.0) / (warning * member.bowl.variance);
      member.bowl.slope /= warning * member.bowl.variance;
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

  /// Alternates between the steps and MacKay's update of the sizes. Returns the part of the step that all share.
  VectorXd settle(std::vector<Trajectory>& members) const {
    constexpr int rounds = 6;
    constexpr double least_size = 0.02;
    VectorXd common;
    for (int round = 0; round < rounds; ++round) {
      parallel_for(std::ssize(members), [&](int64_t i) {
        Trajectory& member = members[i];
        member.precision = roughness_ / (member.size * member.size);
        member.covariance = ChainSystem::inverse(member.bowl.curvature + MatrixXd(member.precision.asDiagonal()));
      });
      common = common_step(members);
      for (Trajectory& member : members) {
        member.seen = member.covariance * (member.bowl.slope - member.precision.cwiseProduct(member.present + common));
        const VectorXd total = member.present + common + member.seen;
        const double determined = width_ - member.covariance.diagonal().dot(member.precision);
        member.size = std::sqrt(least_size * least_size + total.dot(roughness_.cwiseProduct(total)) / (determined + 1));
      }
    }
    return common;
  }

  VectorXd common_step(const std::vector<Trajectory>& members) const {
    MatrixXd curvature = roughness_.asDiagonal();
    VectorXd slope = VectorXd::Zero(width_);
    for (const Trajectory& member : members) {
      const MatrixXd yielding = member.precision.asDiagonal() * member.covariance;
      const MatrixXd stiffness = yielding * member.bowl.curvature;
      curvature += stiffness;
      slope -= stiffness * member.present + yielding * member.bowl.slope;
    }
    return ChainSystem::inverse(curvature) * slope;
  }

  RigidParameters stray_at(const VectorXd& coefficients, int64_t excitation) const {
    RigidParameters stray{};
    for (int64_t at = 0; at < width_; ++at) {
      const int64_t place = at % rigid_parameters;
      stray[place] += cosines_(excitation, at / rigid_parameters) * coefficients[at] * units_[place];
    }
    return stray;
  }

  void apply(int64_t n, const Trajectory& member, const VectorXd& common, SliceSums& sums) const {
    constexpr double longest = 8;
    const VectorXd step = common + member.seen;
    if (!step.allFinite()) return;
    const double share = longest / std::max(step.norm(), longest);
    const VectorXd total = member.present + share * step, seen = share * member.seen;
    for (int64_t e = 0; e < excitations_; ++e) {
      excitation_offsets_[n * excitations_ + e] = stray_at(total, e);
      const RigidParameters explained = stray_at(seen, e);
      for (const int64_t z : problem_.slice_groups[e]) sums.take_from_residual(n, z, explained);
    }
  }

  const EddyProblem& problem_;
  const Residuals& evidence_;
  std::span<const VolumeParameters> parameters_;
  std::vector<RigidParameters>& excitation_offsets_;
  VectorXd units_;
  int64_t excitations_, order_, width_;
  MatrixXd cosines_;
  VectorXd roughness_;  // The inverse of each unknown's expected share of the variance.
};

}  // namespace

SliceSums update_slice_to_volume(const EddyProblem& problem, const Residuals& evidence,
                                 std::span<const VolumeParameters> parameters, double lambda,
                                 std::vector<RigidParameters>& excitation_offsets) {
  return StrayStep(problem, evidence, parameters, excitation_offsets).take(lambda);
}

}  // namespace twinvox

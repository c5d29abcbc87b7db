#include "dwi/eddy/update.h"

#include "core/parallel.h"
#include "dwi/eddy/normal_equations.h"
#include "numerics/statistics.h"

// Every unknown is scaled to the displacement that it causes in a human head, in mm.

namespace twinvox {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Term = ChainSystem::Term;

constexpr int rigid = rigid_parameters;
/// Precisions, per mm²: of an unknown that must not move, and of one that is free but must stay finite.
constexpr double pinned = 1e9, loose = 1e-4;
constexpr double longest_step = 15;  // In mm. The linearisation holds no further.
constexpr int linear_regressors = 6, max_regressors = 12, harmonic_count = 5;
constexpr double usual_bias = 0.5;  // In mm; see visible().

class JointStep {
 public:
  JointStep(const EddyProblem& problem, const Residuals& residuals, std::vector<VolumeParameters>& parameters)
      : problem_(problem),
        residuals_(residuals),
        parameters_(parameters),
        terms_(residuals.sums.terms),
        width_(rigid + terms_),
        units_(step_units(problem, residuals)) {
    volumes_ = indices_where(problem.volumes(), [&](int64_t n) { return problem.is_registered(n); });
    count_ = std::ssize(volumes_);
    form_equations();
    lay_out_unknowns();
  }

  double take(std::vector<RigidParameters>& variances) {
    variances.assign(problem_.merged_shells.size(), {});
    ChainSystem::Solution solution{.values = VectorXd::Zero(count_ * width_)};
    // The priors are refitted to each round's solution. The first has only the present poses, so it allows more drift.
    constexpr int prior_rounds = 3;
    constexpr double first_drift_mm = 1, least_drift_mm = 0.02;
    const int rounds = residuals_.searching ? 1 : prior_rounds;
    ChainSystem images(count_, width_, shared_count_);
    add_data_term(images);
    ChainSystem system = images;  // Its memory serves every round.
    for (int round = 0; round < rounds; ++round) {
      if (round > 0) system = images;
      add_motion_prior(system, solution.values, round == 0 ? first_drift_mm : least_drift_mm);
      add_field_prior(system);
      solution = system.solve();
      if (!solution.values.allFinite()) return 0;
      fit_scatter(solution);
    }
    find_shell_variances(solution.shared_covariance, variances);
    return apply(solution.values);
  }

 private:
  void form_equations() {
    equations_.resize(count_);
    parallel_for(count_, [&](int64_t i) {
      const bool is_alone = problem_.merged_shells[merged_shell_of(i)].volumes.size() == 1;
      equations_[i] = is_alone ? empty_equations(width_)
                               : normal_equations(residuals_, volumes_[i], parameters_[volumes_[i]].pose, units_);
    });
    std::vector<std::vector<double>> inflations(problem_.merged_shells.size());
    for (int64_t i = 0; i < count_; ++i) inflations[merged_shell_of(i)].push_back(equations_[i].inflation);
    for (int64_t i = 0; i < count_; ++i) {
      const std::vector<double>& shell = inflations[merged_shell_of(i)];
      constexpr double searching_factor = 0.1;  // See Residuals.
      equations_[i].variance *= residuals_.searching ? searching_factor : variance_factor(shell);
      // The others move too: two volumes that each went the whole way would change places.
      equations_[i].hessian *= shell.size() / std::max(1.0, shell.size() - 1.0);
      constexpr double ridge_share = 1e-5;  // The sums are floats, and two columns are nearly the same.
      equations_[i].hessian.diagonal() *= 1 + ridge_share;
    }
  }

  int merged_shell_of(int64_t i) const { return problem_.merged_shell_of[volumes_[i]]; }
  bool is_weighted(int64_t i) const { return problem_.scans[volumes_[i]].is_weighted(); }

  GradientModel second_level(bool weighted) const {
    return weighted ? problem_.settings.second_level : problem_.settings.unweighted_second_level;
  }

  /// The functions of the gradient that the field may follow. Unweighted volumes feel the gradient before them.
  std::array<double, max_regressors> regressors_of(int64_t i) const {
    const int64_t n = volumes_[i] - (is_weighted(i) ? 0 : 1);
    if (n < 0 || !problem_.scans[n].is_weighted()) return {};
    // Fields grow as b on some scanners and as its root on others; the second three make up the difference.
    constexpr double power_of_b = 0.75;
    const double ratio = problem_.scans[n].b / problem_.merged_shells.back().b, bend = std::log(ratio);
    const Vec3 g = std::pow(ratio, power_of_b) * problem_.scans[n].gradient;
    return {g.x,       g.y,       g.z,       bend * g.x, bend * g.y, bend * g.z,
            g.x * g.x, g.y * g.y, g.z * g.z, g.x * g.y,  g.x * g.z,  g.y * g.z};
  }

  int regressor_count(bool weighted, int term) const {
    const EddySettings& settings = problem_.settings;
    if (term >= static_cast<int>(weighted ? settings.field : settings.unweighted_field)) return 0;
    if (term == 0 && !settings.separate_offset) return 0;
    const GradientModel model = term == 0 && weighted ? settings.offset_model : second_level(weighted);
    if (!weighted && model == GradientModel::none) return 0;
    return model == GradientModel::quadratic ? max_regressors : linear_regressors;
  }

  /// The shared unknowns: a common step for each shell, each term's coefficients on the regressors, the fields of
  /// shells whose opposed phase encoding shows them, and the bias of each parameter.
  void lay_out_unknowns() {
    shared_count_ = std::ssize(problem_.merged_shells) * width_;
    for (const bool weighted : {false, true}) {
      for (int k = 0; k < terms_; ++k) {
        first_coefficient_[weighted][k] = shared_count_;
        shared_count_ += regressor_count(weighted, k);
        const bool is_exact = k == 0 || second_level(weighted) != GradientModel::none;
        scatter_[weighted][k] = is_exact ? 0 : 1;
      }
    }
    for (const Shell& shell : problem_.merged_shells) {
      mixes_axes_.push_back(problem_.mixes_axes(shell));
      first_intercept_.push_back(shell.is_weighted() && problem_.shows_field(shell) ? shared_count_ : 0);
      if (first_intercept_.back() > 0) shared_count_ += terms_;
    }
    first_bias_ = shared_count_;
    if (!residuals_.searching) shared_count_ += int64_t{harmonic_count} * width_;
  }

  int64_t common(int64_t i, int place) const { return count_ * width_ + int64_t{merged_shell_of(i)} * width_ + place; }

  /// The step of one parameter, less what the images cannot see.
  ///
  /// They are blind to a displacement of the whole shell. They also mistake fibres for displacements: where the signal
  /// at an edge varies with the direction, the edge seems to move. That bias is even in the gradient, as the signal
  /// is, while eddy currents are odd and movement owes it nothing, so it can be fitted and left out.
  std::vector<Term> visible(int64_t i, int place) const {
    std::vector<Term> terms{{i * width_ + place, 1}};
    // The translation along the same axis stands for the constant field.
    if (place == rigid || place >= rigid + problem_.terms_of(volumes_[i])) return terms;
    const Encoding& scan = problem_.scans[volumes_[i]];
    const double sign = place < rigid ? 1 : std::copysign(1, scan.readout);
    if (place < rigid || !mixes_axes_[merged_shell_of(i)]) terms.push_back({common(i, place), -sign});
    if (!scan.is_weighted() || first_bias_ == shared_count_) return terms;
    const Vec3 g = gradient_in_head(parameters_[volumes_[i]], scan);
    int64_t unknown = count_ * width_ + first_bias_ + int64_t{place} * harmonic_count;
    for (const double harmonic : even_harmonics(g)) terms.push_back({unknown++, sign * harmonic});
    return terms;
  }

  void add_data_term(ChainSystem& system) const {
    for (int64_t i = 0; i < count_; ++i) {
      const NormalEquations& equations = equations_[i];
      std::vector<std::vector<Term>> seen(width_);
      for (int place = 0; place < width_; ++place) seen[place] = visible(i, place);
      for (int row = 0; row < width_; ++row) {
        for (const Term& left : seen[row]) {
          for (int column = 0; column < width_; ++column) {
            const double value = left.factor * equations.hessian(row, column) / equations.variance;
            for (const Term& right : seen[column]) system.add(left.unknown, right.unknown, value * right.factor);
          }
          system.add_right(left.unknown, left.factor * equations.rhs[row] / equations.variance);
        }
        system.add_square({{system.in_block(i, row), 1}}, 0,
                          row < rigid && volumes_[i] == problem_.anchor ? pinned : loose);
      }
    }
    for (int64_t k = 0; k < shared_count_; ++k) system.add(system.shared(k), system.shared(k), loose);
    for (int64_t k = first_bias_; k < shared_count_; ++k)
      system.add_square({{system.shared(k), 1}}, 0, std::pow(usual_bias, -2));
  }

  /// Movements between volumes follow Student's t, so that a jump costs little more than a large drift.
  void add_motion_prior(ChainSystem& system, const VectorXd& steps, double least_drift) const {
    constexpr double freedom = 3;  // The fewest degrees that leave it a variance.
    std::vector<RigidParameters> present(count_), moves(count_);
    std::vector<double> drifts[rigid];
    for (int64_t i = 1; i < count_; ++i) {
      present[i] = to_step(rigid_inverse(parameters_[volumes_[i - 1]].pose) * parameters_[volumes_[i]].pose);
      for (int k = 0; k < rigid; ++k) {
        present[i][k] /= units_[k];
        moves[i][k] = present[i][k] + steps[system.in_block(i, k)] - steps[system.in_block(i - 1, k)];
        drifts[k].push_back(moves[i][k]);
      }
    }
    RigidParameters usual;
    for (int k = 0; k < rigid; ++k) usual[k] = std::hypot(robust_spread(drifts[k]), least_drift);
    for (int64_t i = 1; i < count_; ++i) {
      double mahalanobis = 0;
      for (int k = 0; k < rigid; ++k) mahalanobis += std::pow(moves[i][k] / usual[k], 2);
      for (int k = 0; k < rigid; ++k) {
        system.add_square({{system.in_block(i, k), 1}, {system.in_block(i - 1, k), -1}}, -present[i][k],
                          (freedom + rigid) / (freedom + mahalanobis) / (usual[k] * usual[k]));
      }
    }
  }

  bool is_held(int64_t i, int term) const {
    if (term >= problem_.terms_of(volumes_[i])) return true;
    return !is_weighted(i) && regressors_of(i) == std::array<double, max_regressors>{};
  }

  /// The step of one field term, less what the gradient explains. It should undo present_field().
  std::vector<Term> departure(int64_t i, int term) const {
    std::vector<Term> terms{{i * width_ + rigid + term, 1}};
    const auto regressors = regressors_of(i);
    for (int r = 0; r < regressor_count(is_weighted(i), term); ++r) {
      terms.push_back({count_ * width_ + first_coefficient_[is_weighted(i)][term] + r, -regressors[r]});
    }
    if (const int64_t first = first_intercept_[merged_shell_of(i)]; first > 0)
      terms.push_back({count_ * width_ + first + term, -1});
    return terms;
  }
  double present_field(int64_t i, int term) const {
    return parameters_[volumes_[i]].eddy_hz[term] / units_[rigid + term];
  }

  void add_field_prior(ChainSystem& system) const {
    // Standard deviations in mm: around an exact model, of the slopes by the gradient, and of the other coefficients.
    constexpr double least_scatter = 0.003, usual_coefficient = 3, usual_bend = 0.5;
    for (int k = 0; k < terms_; ++k) {
      for (int64_t i = 0; i < count_; ++i) {
        if (is_held(i, k)) {
          system.add_square({{system.in_block(i, rigid + k), 1}}, 0, pinned);
        } else {
          const double scatter = std::max(scatter_[is_weighted(i)][k], least_scatter);
          system.add_square(departure(i, k), -present_field(i, k), 1 / (scatter * scatter));
        }
      }
      for (const bool weighted : {false, true}) {
        for (int r = 0; r < regressor_count(weighted, k); ++r) {
          system.add_square({{system.shared(first_coefficient_[weighted][k] + r), 1}}, 0,
                            std::pow(r < 3 ? usual_coefficient : usual_bend, -2));
        }
      }
    }
  }

  /// MacKay's update of how far each term departs from the gradient's line.
  void fit_scatter(const ChainSystem::Solution& solution) {
    constexpr double least_mm = 0.01, line_unknowns = 4;  // The line takes up about so many of the volumes.
    for (const bool weighted : {false, true}) {
      for (int k = 0; k < terms_; ++k) {
        double& scatter = scatter_[weighted][k];
        if (scatter == 0) continue;
        double squares = 0, determined = 0, members = 0;
        for (int64_t i = 0; i < count_; ++i) {
          if (is_weighted(i) != weighted || is_held(i, k)) continue;
          double left = present_field(i, k);
          for (const Term& term : departure(i, k)) left += term.factor * solution.values[term.unknown];
          squares += left * left;
          determined += 1 - solution.variances[i * width_ + rigid + k] / (scatter * scatter);
          ++members;
        }
        if (members > line_unknowns)
          scatter = std::max(least_mm, std::sqrt(squares / std::max(determined * (1 - line_unknowns / members), 1.0)));
      }
    }
  }

  double apply(const VectorXd& solution) {
    double largest = 0;
    for (int64_t i = 0; i < count_; ++i) {
      VectorXd step = solution.segment(i * width_, width_);
      const double length = step.norm();
      largest = std::max(largest, length);
      step = step.cwiseProduct(units_) * (longest_step / std::max(length, longest_step));
      VolumeParameters& own = parameters_[volumes_[i]];
      if (volumes_[i] != problem_.anchor) {
        own.pose = own.pose * pose_from_step({step[0], step[1], step[2], step[3], step[4], step[5]});
      }
      for (int k = 0; k < terms_; ++k) own.eddy_hz[k] += is_held(i, k) ? 0 : step[rigid + k];
    }
    return largest * units_[0];
  }

  void find_shell_variances(const MatrixXd& covariance, std::span<RigidParameters> variances) const {
    const std::vector<Shell>& merged_shells = problem_.merged_shells;
    for (int k = 0; k < rigid && merged_shells.size() > 1; ++k) {
      const auto place = [&](int64_t shell) { return VectorXd::Unit(shared_count_, shell * width_ + k); };
      const auto variance = [&](const VectorXd& contrast) {
        return contrast.dot(covariance * contrast) * units_[k] * units_[k];
      };
      // A lone volume has no common step of its own.
      VectorXd against_unweighted = (merged_shells[0].volumes.size() > 1 ? -1 : 0) * place(0);
      for (int64_t shell = 1; shell < std::ssize(merged_shells); ++shell) {
        against_unweighted += std::ssize(merged_shells[shell].volumes) * place(shell) /
                              (problem_.volumes() - std::ssize(merged_shells[0].volumes));
        variances[shell][k] = variance(place(shell) - place(1));
      }
      variances[0][k] = variance(against_unweighted);
    }
  }

  const EddyProblem& problem_;
  const Residuals& residuals_;
  std::vector<VolumeParameters>& parameters_;
  int terms_, width_;
  int64_t count_ = 0, shared_count_ = 0, first_bias_ = 0;
  VectorXd units_;
  std::vector<int64_t> volumes_;
  std::vector<NormalEquations> equations_;
  std::vector<int64_t> first_intercept_;  // For each shell; zero if it has none.
  std::vector<bool> mixes_axes_;
  int64_t first_coefficient_[2][max_field_terms] = {};
  double scatter_[2][max_field_terms] = {};  // For unweighted and weighted volumes.
};

}  // namespace

double update_parameters(const EddyProblem& problem, const Residuals& residuals,
                         std::vector<VolumeParameters>& parameters, std::vector<RigidParameters>& shell_variances) {
  return JointStep(problem, residuals, parameters).take(shell_variances);
}

}  // namespace twinvox

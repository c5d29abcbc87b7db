#include "dwi/update.h"

#include "core/parallel.h"
#include "dwi/chain_system.h"
#include "dwi/statistics.h"

// Every unknown is scaled to the displacement that it causes in a human head, in mm.

namespace twinvox {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Term = ChainSystem::Term;
double env(const char* n, double d) { return getenv(n) ? atof(getenv(n)) : d; }

constexpr int rigid = rigid_parameters;
constexpr double human_radius = 70, lever = 45;
constexpr double pinned = 1e9, loose = 1e-4;
constexpr double longest_step = 15;
constexpr int max_regressors = 12;

int order_of(int term) { return term < 1 ? 0 : term < 4 ? 1 : term < 10 ? 2 : 3; }

/// The cost of one volume's step x is x · curvature · x − 2 slope · x, over `variance`.
struct Bowl {
  MatrixXd curvature;
  VectorXd slope;
  double variance = 0;
  double inflation = 0;  ///< How much more parts of the volume disagree than independent voxels would.
};

class Step {
 public:
  Step(const Study& study, const Evidence& evidence, std::vector<Placement>& placements)
      : study_(study), evidence_(evidence), placements_(placements), terms_(evidence.sums.terms), width_(rigid + terms_) {
    const double size = evidence.radius / human_radius;
    const Scan& first = study.scans.front();
    const double mm_per_hz = std::abs(first.readout) * evidence.lattice.step(first.axis);
    units_.resize(width_);
    units_.head(rigid) << size, size, size, 1 / lever, 1 / lever, 1 / lever;
    for (int k = 0; k < terms_; ++k) units_[rigid + k] = size / (mm_per_hz * std::pow(lever * size, order_of(k)));
    for (int64_t n = 0; n < study.volumes(); ++n) {
      if (study.is_registered(n)) volumes_.push_back(n);
    }
    count_ = std::ssize(volumes_);
    bowls_.resize(count_);
    parallel_for(count_, [&](int64_t i) { bowls_[i] = bowl_of(volumes_[i]); });
    weigh_bowls();
    lay_out_unknowns();
  }

  Update take() {
    ChainSystem::Solution solution{.values = VectorXd::Zero(count_ * width_)};
    const int rounds = evidence_.searching ? 1 : 3;
    for (int round = 0; round < rounds; ++round) {
      ChainSystem system(count_, width_, shared_count_);
      expect_images(system);
      expect_stillness(system, solution.values, round == 0 ? 1 : env("SF", 0.02));
      expect_field_to_follow_gradient(system);
      solution = system.solve();
      if (!solution.values.allFinite()) return {0, std::vector<Six>(study_.pools.size())};
      fit_scatter(solution, round);
    }
    return {apply(solution.values), shell_variances(solution.shared_covariance)};
  }

 private:
  /// From the scaled step, whose rigid part is in the head's axes, to the columns of the sums.
  MatrixXd to_columns(const Pose& pose) const {
    MatrixXd map = MatrixXd::Identity(width_, width_);
    for (int k = 0; k < 3; ++k) {
      const Vec3 axis = pose.rotation.column(k), shift = cross(pose.translation, axis);
      map.col(k).head(3) << axis.x, axis.y, axis.z;
      map.col(3 + k).head(rigid) << shift.x, shift.y, shift.z, axis.x, axis.y, axis.z;
    }
    return map * units_.asDiagonal();
  }

  /// The sums of one volume's usable slices, in a few slabs.
  std::vector<MatrixXd> slabs_of(int64_t n) const {
    constexpr int64_t slab_count = 10;
    const SliceSums& sums = evidence_.sums;
    const int columns = column_count(terms_);
    const auto is_outlier = [&](int64_t z) {
      return !evidence_.scores.empty() && evidence_.scores[n * sums.slices + z].is_outlier != 0;
    };
    int64_t outliers = 0;
    for (int64_t z = 0; z < sums.slices; ++z) outliers += is_outlier(z) ? 1 : 0;
    // The outermost slices have neighbours on one side only.
    const int64_t margin = sums.slices > slab_count ? 1 : 0;
    std::vector<MatrixXd> slabs(slab_count, MatrixXd::Zero(columns, columns));
    for (int64_t z = margin; z < sums.slices - margin; ++z) {
      if (is_outlier(z) && 3 * outliers < 2 * sums.slices) continue;
      const std::span<const float> products = sums.of(n, z);
      MatrixXd& slab = slabs[z * slab_count / sums.slices];
      for (int row = 0; row < columns; ++row) {
        for (int k = 0; k <= row; ++k) slab(k, row) = slab(row, k) += products[product_of(row, k)];
      }
    }
    return slabs;
  }

  Bowl bowl_of(int64_t n) const {
    const std::vector<MatrixXd> slabs = slabs_of(n);
    MatrixXd all = MatrixXd::Zero(slabs[0].rows(), slabs[0].cols());
    for (const MatrixXd& slab : slabs) all += slab;
    const int one = column_of(Extra::one, terms_), gain = column_of(Extra::prediction, terms_);
    const int residual = column_of(Extra::residual, terms_);
    const double voxels = all(one, one);
    const bool is_alone = study_.pools[study_.pool_of[n]].volumes.size() == 1;
    if (is_alone || voxels < 4 * width_ || !(all(gain, gain) > 0) || !all.allFinite()) {
      return {MatrixXd::Zero(width_, width_), VectorXd::Zero(width_), 1, 0};
    }

    // Keeps the parameters and the residual, less what a change of the volume's gain explains.
    MatrixXd keep = MatrixXd::Zero(all.rows(), width_ + 1);
    keep.topLeftCorner(width_, width_) = to_columns(placements_[n].pose);
    keep(residual, width_) = 1;
    keep.row(gain) = -(all.row(gain) * keep).eval() / all(gain, gain);
    const MatrixXd reduced = keep.transpose() * all * keep;
    Bowl bowl{reduced.topLeftCorner(width_, width_), reduced.col(width_).head(width_)};

    MatrixXd inverse = bowl.curvature;
    inverse.diagonal().array() += 1e-4 * bowl.curvature.trace() / width_ + 1e-12 * all(gain, gain);
    inverse = ChainSystem::inverse(inverse);
    VectorXd fit(width_ + 1);
    fit << -inverse * bowl.slope, 1;
    bowl.variance = std::max(fit.dot(reduced * fit), 1e-8 * all(gain, gain)) / voxels;
    const VectorXd left_over = keep * fit;
    for (const MatrixXd& slab : slabs) {
      const VectorXd pull = keep.leftCols(width_).transpose() * (slab * left_over);
      bowl.inflation += pull.dot(inverse * pull) / (bowl.variance * width_);
    }
    return bowl;
  }

  void weigh_bowls() {
    std::vector<std::vector<double>> inflations(study_.pools.size());
    for (int64_t i = 0; i < count_; ++i) inflations[pool_of(i)].push_back(bowls_[i].inflation);
    for (int64_t i = 0; i < count_; ++i) {
      const std::vector<double>& pool = inflations[pool_of(i)];
      bowls_[i].variance *= evidence_.searching ? 0.1 : env("KA", 2) * std::max(1.0, median(pool));
      // The others move too: two volumes that each went the whole way would change places.
      bowls_[i].curvature *= env("DA", 1) * pool.size() / std::max(1.0, pool.size() - 1.0);
      bowls_[i].curvature.diagonal() *= 1 + 1e-5;  // The sums are floats, and two columns are nearly the same.
      if (getenv("DBG") && i == 1) printf("inflation %g\n", median(pool));
    }
  }

  int pool_of(int64_t i) const { return study_.pool_of[volumes_[i]]; }
  bool is_weighted(int64_t i) const { return study_.scans[volumes_[i]].is_weighted(); }

  GradientModel second_level(bool weighted) const {
    return weighted ? study_.settings.second_level : study_.settings.unweighted_second_level;
  }

  /// The functions of the gradient that the field may follow. Unweighted volumes feel the gradient before them.
  std::array<double, max_regressors> regressors_of(int64_t i) const {
    const int64_t n = volumes_[i] - (is_weighted(i) ? 0 : 1);
    if (n < 0 || !study_.scans[n].is_weighted()) return {};
    // Fields grow as b on some scanners and as its root on others; the second three make up the difference.
    const double ratio = study_.scans[n].b / study_.pools.back().b, bend = std::log(ratio);
    const Vec3 g = std::pow(ratio, 0.75) * study_.scans[n].gradient;
    return {g.x,       g.y,       g.z,       bend * g.x, bend * g.y, bend * g.z,
            g.x * g.x, g.y * g.y, g.z * g.z, g.x * g.y,  g.x * g.z,  g.y * g.z};
  }

  int regressor_count(bool weighted, int term) const {
    const EddySettings& settings = study_.settings;
    if (term >= static_cast<int>(weighted ? settings.field : settings.unweighted_field)) return 0;
    if (term == 0 && !settings.separate_offset) return 0;
    const GradientModel model = term == 0 && weighted ? settings.offset_model : second_level(weighted);
    if (!weighted && model == GradientModel::none) return 0;
    return model == GradientModel::quadratic ? max_regressors : 6;
  }

  /// The shared unknowns: a common step for each pool, and then each term's coefficients on the regressors.
  void lay_out_unknowns() {
    shared_count_ = std::ssize(study_.pools) * width_;
    for (const bool weighted : {false, true}) {
      for (int k = 0; k < terms_; ++k) {
        first_coefficient_[weighted][k] = shared_count_;
        shared_count_ += regressor_count(weighted, k);
        const bool is_exact = k == 0 || second_level(weighted) != GradientModel::none;
        scatter_[weighted][k] = is_exact ? 0 : 1;
      }
    }
    if (terms_ > 0 && env("BS", 0.5) > 0) {
      first_bias_ = shared_count_;
      shared_count_ += 5 * width_;
    }
    for (const Shell& pool : study_.pools) {
      const Scan& first = study_.scans[pool.volumes.front()];
      sees_common_field_.push_back(std::ranges::any_of(pool.volumes, [&](int64_t n) {
        return study_.scans[n].axis != first.axis || study_.scans[n].readout * first.readout < 0;
      }));
    }
  }

  int64_t common(int64_t i, int place) const { return count_ * width_ + int64_t{pool_of(i)} * width_ + place; }

  /// The step of one parameter, less what the images cannot see.
  std::vector<Term> visible(int64_t i, int place) const {
    std::vector<Term> terms{{i * width_ + place, 1}};
    if (place >= rigid && is_held(i, place - rigid)) return terms;
    // A common constant field is left out: the common translation along the same axis stands for it.
    if (place < rigid || (place > rigid && !sees_common_field_[pool_of(i)])) terms.push_back({common(i, place), -1});
    if (is_weighted(i) && first_bias_ > 0 && place != rigid) {
      const Vec3 g = gradient_in_head(placements_[volumes_[i]], study_.scans[volumes_[i]]);
      const double harmonics[] = {1.5 * g.z * g.z - 0.5, 0.866 * (g.x * g.x - g.y * g.y), 1.732 * g.x * g.y, 1.732 * g.x * g.z, 1.732 * g.y * g.z};
      for (int h = 0; h < 5; ++h) terms.push_back({count_ * width_ + first_bias_ + place * 5 + h, harmonics[h]});
    }
    return terms;
  }

  void expect_images(ChainSystem& system) const {
    for (int64_t i = 0; i < count_; ++i) {
      const Bowl& bowl = bowls_[i];
      std::vector<std::vector<Term>> seen(width_);
      for (int place = 0; place < width_; ++place) seen[place] = visible(i, place);
      for (int row = 0; row < width_; ++row) {
        for (const Term& left : seen[row]) {
          for (int column = 0; column < width_; ++column) {
            const double value = left.factor * bowl.curvature(row, column) / bowl.variance;
            for (const Term& right : seen[column]) system.add(left.unknown, right.unknown, value * right.factor);
          }
          system.add_right(left.unknown, left.factor * bowl.slope[row] / bowl.variance);
        }
        system.expect({{system.in_block(i, row), 1}}, 0, row < rigid && volumes_[i] == study_.anchor ? pinned : loose);
      }
    }
    for (int64_t k = 0; k < shared_count_; ++k) system.add(system.shared(k), system.shared(k), loose);
    for (int64_t k = first_bias_; k > 0 && k < shared_count_; ++k) system.add(system.shared(k), system.shared(k), std::pow(env("BS", 0.5), -2));
  }

  /// Movements between volumes follow Student's t, so that a jump costs little more than a large drift.
  void expect_stillness(ChainSystem& system, const VectorXd& steps, double least_drift) const {
    constexpr double freedom = 3;
    std::vector<Six> present(count_), moves(count_);
    std::vector<double> drifts[rigid];
    for (int64_t i = 1; i < count_; ++i) {
      present[i] = to_step(inverse(placements_[volumes_[i - 1]].pose) * placements_[volumes_[i]].pose);
      for (int k = 0; k < rigid; ++k) {
        present[i][k] /= units_[k];
        moves[i][k] = present[i][k] + steps[system.in_block(i, k)] - steps[system.in_block(i - 1, k)];
        drifts[k].push_back(moves[i][k]);
      }
    }
    Six usual;
    for (int k = 0; k < rigid; ++k) usual[k] = std::hypot(robust_spread(drifts[k]), least_drift);
    if (getenv("DBG")) printf("usual %.3f %.3f %.3f %.3f %.3f %.3f\n", usual[0], usual[1], usual[2], usual[3], usual[4], usual[5]);
    for (int64_t i = 1; i < count_; ++i) {
      double surprise = 0;
      for (int k = 0; k < rigid; ++k) surprise += std::pow(moves[i][k] / usual[k], 2);
      for (int k = 0; k < rigid; ++k) {
        system.expect({{system.in_block(i, k), 1}, {system.in_block(i - 1, k), -1}}, -present[i][k],
                      (freedom + rigid) / (freedom + surprise) / (usual[k] * usual[k]));
      }
    }
  }

  bool is_held(int64_t i, int term) const {
    if (term >= study_.terms_of(volumes_[i])) return true;
    return !is_weighted(i) && regressors_of(i) == std::array<double, max_regressors>{};
  }

  /// The step of one field term, less what the gradient explains. It should undo present_field().
  std::vector<Term> departure(int64_t i, int term) const {
    std::vector<Term> terms{{i * width_ + rigid + term, 1}};
    const auto regressors = regressors_of(i);
    for (int r = 0; r < regressor_count(is_weighted(i), term); ++r) {
      terms.push_back({count_ * width_ + first_coefficient_[is_weighted(i)][term] + r, -regressors[r]});
    }
    if (sees_common_field_[pool_of(i)]) terms.push_back({common(i, rigid + term), -1});
    return terms;
  }
  double present_field(int64_t i, int term) const { return placements_[volumes_[i]].eddy_hz[term] / units_[rigid + term]; }

  void expect_field_to_follow_gradient(ChainSystem& system) const {
    constexpr double least_scatter = 0.003, usual_coefficient = 3, usual_bend = 0.5;
    for (int k = 0; k < terms_; ++k) {
      for (int64_t i = 0; i < count_; ++i) {
        if (is_held(i, k)) {
          system.expect({{system.in_block(i, rigid + k), 1}}, 0, pinned);
        } else {
          const double scatter = std::max(scatter_[is_weighted(i)][k], least_scatter);
          system.expect(departure(i, k), -present_field(i, k), 1 / (scatter * scatter));
        }
      }
      for (const bool weighted : {false, true}) {
        for (int r = 0; r < regressor_count(weighted, k); ++r) {
          system.expect({{system.shared(first_coefficient_[weighted][k] + r), 1}}, 0,
                        std::pow(r < 3 ? usual_coefficient : usual_bend, -2));
        }
      }
    }
  }

  /// MacKay's update of how far each term strays from the gradient's line.
  void fit_scatter(const ChainSystem::Solution& solution, int round) {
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
        if (members > 4) scatter = std::max(env("ES", 0.01), std::sqrt(squares / std::max(determined * (1 - 4 / members), 1.0)));
        if (getenv("DBG") && weighted && round == 1) printf("%.3f%c", scatter, k + 1 == terms_ ? '\n' : ' ');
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
      Placement& placement = placements_[volumes_[i]];
      if (volumes_[i] != study_.anchor) {
        placement.pose = placement.pose * pose_from_step({step[0], step[1], step[2], step[3], step[4], step[5]});
      }
      for (int k = 0; k < terms_; ++k) placement.eddy_hz[k] += is_held(i, k) ? 0 : step[rigid + k];
    }
    return largest * units_[0];
  }

  std::vector<Six> shell_variances(const MatrixXd& covariance) const {
    const std::vector<Shell>& pools = study_.pools;
    std::vector<Six> variances(pools.size());
    for (int k = 0; k < rigid && pools.size() > 1; ++k) {
      const auto place = [&](int64_t pool) { return VectorXd::Unit(shared_count_, pool * width_ + k); };
      const auto variance = [&](const VectorXd& contrast) {
        return contrast.dot(covariance * contrast) * units_[k] * units_[k];
      };
      // A lone volume has no common step of its own.
      VectorXd against_unweighted = (pools[0].volumes.size() > 1 ? -1 : 0) * place(0);
      for (int64_t pool = 1; pool < std::ssize(pools); ++pool) {
        against_unweighted += std::ssize(pools[pool].volumes) * place(pool) / (study_.volumes() - std::ssize(pools[0].volumes));
        variances[pool][k] = variance(place(pool) - place(1));
      }
      variances[0][k] = variance(against_unweighted);
    }
    return variances;
  }

  const Study& study_;
  const Evidence& evidence_;
  std::vector<Placement>& placements_;
  int terms_, width_;
  int64_t count_ = 0, shared_count_ = 0, first_bias_ = 0;
  VectorXd units_;
  std::vector<int64_t> volumes_;
  std::vector<Bowl> bowls_;
  std::vector<bool> sees_common_field_;
  int64_t first_coefficient_[2][max_field_terms] = {};
  double scatter_[2][max_field_terms] = {};  // For unweighted and weighted volumes.
};

}  // namespace

Update update_placements(const Study& study, const Evidence& evidence, std::vector<Placement>& placements) {
  return Step(study, evidence, placements).take();
}

}  // namespace twinvox

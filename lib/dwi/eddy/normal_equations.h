#pragma once

#include "dwi/eddy/update.h"
#include "numerics/chain_system.h"
#include "numerics/statistics.h"

// What update.cpp and slice_to_volume.cpp share. It is a header so that Eigen is compiled no more often.

namespace twinvox {

/// What the images say of one volume: a step x costs x · hessian · x − 2 rhs · x, over `variance`.
struct NormalEquations {
  Eigen::MatrixXd hessian;
  Eigen::VectorXd rhs;
  double variance = 1;
  double inflation = 0;  ///< How much more parts of the volume disagree than independent voxels would.
};

/// What the variance is to be multiplied by, from the inflations of a shell's volumes. The fit absorbs about half of
/// what the slabs disagree by.
inline double variance_factor(std::vector<double> inflations) {
  return 2 * std::max(1.0, median(std::move(inflations)));
}

inline NormalEquations empty_equations(Eigen::Index width) {
  return {Eigen::MatrixXd::Zero(width, width), Eigen::VectorXd::Zero(width)};
}

/// What turns a step into mm, radians and the terms of the field. One unit displaces a human head by about 1 mm.
inline Eigen::VectorXd step_units(const EddyProblem& problem, const Residuals& residuals) {
  constexpr double lever = 45;  // In mm: about how far its voxels lie from an axis through the centre.
  const double size = residuals.radius / human_radius_mm;
  const Encoding& first = problem.scans.front();
  const double mm_per_hz = std::abs(first.readout) * residuals.grid.step(first.axis);
  Eigen::VectorXd units(rigid_parameters + residuals.sums.terms);
  units.head(rigid_parameters) << size, size, size, 1 / lever, 1 / lever, 1 / lever;
  for (int k = 0; k < residuals.sums.terms; ++k) {
    const int order = k < 1 ? 0 : k < 4 ? 1 : k < 10 ? 2 : 3;
    units[rigid_parameters + k] = size / (mm_per_hz * std::pow(lever * size, order));
  }
  return units;
}

/// From the scaled step, whose rigid part is in the head's axes, to the columns of the sums.
inline Eigen::MatrixXd to_columns(const Pose& pose, const Eigen::VectorXd& units) {
  Eigen::MatrixXd map = Eigen::MatrixXd::Identity(units.size(), units.size());
  for (int k = 0; k < 3; ++k) {
    const Vec3 axis = pose.matrix.column(k), shift = cross(pose.offset, axis);
    map.col(k).head(3) << axis.x, axis.y, axis.z;
    map.col(3 + k).head(rigid_parameters) << shift.x, shift.y, shift.z, axis.x, axis.y, axis.z;
  }
  return map * units.asDiagonal();
}

/// Each is thick enough that its errors are nearly independent of the others'.
inline constexpr int64_t slab_count = 10;

inline std::vector<bool> usable_slices(const Residuals& residuals, int64_t n) {
  const SliceSums& sums = residuals.sums;
  const auto is_outlier = [&](int64_t z) {
    return !residuals.scores.empty() && residuals.scores[n * sums.slices + z].is_outlier != 0;
  };
  int64_t outliers = 0;
  for (int64_t z = 0; z < sums.slices; ++z) outliers += is_outlier(z) ? 1 : 0;
  // The outermost slices have neighbours on one side only.
  const int64_t margin = sums.slices > slab_count ? 1 : 0;
  const bool needs_outliers = 3 * outliers >= 2 * sums.slices;  // Too little would be left to place the volume.
  std::vector<bool> usable(sums.slices);
  for (int64_t z = margin; z < sums.slices - margin; ++z) usable[z] = !is_outlier(z) || needs_outliers;
  return usable;
}

inline void add_products(std::span<const float> products, Eigen::MatrixXd& sums) {
  for (int row = 0; row < sums.rows(); ++row) {
    for (int k = 0; k <= row; ++k) sums(k, row) = sums(row, k) += products[product_of(row, k)];
  }
}

/// The sums of one volume's usable slices, in a few slabs.
inline std::vector<Eigen::MatrixXd> slabs_of(const Residuals& residuals, int64_t n) {
  const SliceSums& sums = residuals.sums;
  const int columns = column_count(sums.terms);
  const std::vector<bool> usable = usable_slices(residuals, n);
  std::vector<Eigen::MatrixXd> slabs(slab_count, Eigen::MatrixXd::Zero(columns, columns));
  for (int64_t z = 0; z < sums.slices; ++z) {
    if (usable[z]) add_products(sums.of(n, z), slabs[z * slab_count / sums.slices]);
  }
  return slabs;
}

inline NormalEquations normal_equations(const Residuals& residuals, int64_t n, const Pose& pose,
                                        const Eigen::VectorXd& units) {
  constexpr int fewest_voxels_per_unknown = 4;
  // The sums are floats. Shares of the mean diagonal, and of the squared prediction, that stand above their rounding.
  constexpr double ridge_share = 1e-4, least_ridge_share = 1e-12, least_variance_share = 1e-8;
  const int terms = residuals.sums.terms;
  const Eigen::Index width = units.size();
  const std::vector<Eigen::MatrixXd> slabs = slabs_of(residuals, n);
  Eigen::MatrixXd all = Eigen::MatrixXd::Zero(slabs[0].rows(), slabs[0].cols());
  for (const Eigen::MatrixXd& slab : slabs) all += slab;
  const int one = column_of(Extra::one, terms), gain = column_of(Extra::prediction, terms);
  const int residual = column_of(Extra::residual, terms);
  const double voxels = all(one, one);
  if (voxels < fewest_voxels_per_unknown * width || !(all(gain, gain) > 0) || !all.allFinite()) {
    return empty_equations(width);
  }

  // Keeps the parameters and the residual, less what a change of the volume's gain explains.
  Eigen::MatrixXd keep = Eigen::MatrixXd::Zero(all.rows(), width + 1);
  keep.topLeftCorner(width, width) = to_columns(pose, units);
  keep(residual, width) = 1;
  keep.row(gain) = -(all.row(gain) * keep).eval() / all(gain, gain);
  const Eigen::MatrixXd reduced = keep.transpose() * all * keep;
  NormalEquations equations{reduced.topLeftCorner(width, width), reduced.col(width).head(width)};

  Eigen::MatrixXd inverse = equations.hessian;
  inverse.diagonal().array() += ridge_share * equations.hessian.trace() / width + least_ridge_share * all(gain, gain);
  inverse = ChainSystem::inverse(inverse);
  Eigen::VectorXd fit(width + 1);
  fit << -inverse * equations.rhs, 1;
  equations.variance = std::max(fit.dot(reduced * fit), least_variance_share * all(gain, gain)) / voxels;
  const Eigen::VectorXd left_over = keep * fit;
  for (const Eigen::MatrixXd& slab : slabs) {
    const Eigen::VectorXd score = keep.leftCols(width).transpose() * (slab * left_over);
    equations.inflation += score.dot(inverse * score) / (equations.variance * width);
  }
  return equations;
}

}  // namespace twinvox

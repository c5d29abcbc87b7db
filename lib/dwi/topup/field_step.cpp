#include "dwi/topup/field_step.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <numeric>

namespace twinvox {
namespace {

using Eigen::MatrixXd;

/// As a share of the mean diagonal. It keeps the steps short where there is little signal, or what one volume has too
/// much of would be spread far out into the air. Movements trade against the field, and need it freer to converge.
constexpr double still_damping = 0.2, moving_damping = 0.01;
/// The share of the residual at which conjugate gradients stop: the linearisation is no more exact.
constexpr double solver_tolerance = 0.05;

/// Multiplies by the inverse of the poses' matrix, without the held parameter, and with those damped that the images
/// say nothing about.
class PoseSolver {
 public:
  PoseSolver(std::vector<double> entries, int64_t count, int64_t held) : held_(held) {
    if (count == 0) return;
    Eigen::Map<MatrixXd> matrix(entries.data(), count, count);
    matrix.row(held).setZero();
    matrix.col(held).setZero();
    constexpr double own_share = 1e-3, shifts_share = 1e-6;  // Of the diagonal, as damping.
    double shifts = 0;
    for (int64_t k = 0; k < count; ++k) shifts += k % 6 < 3 ? matrix(k, k) : 0;
    matrix.diagonal().array() += own_share * matrix.diagonal().array() + shifts_share * shifts / count + 1;
    factors_.compute(matrix);
  }

  void operator()(std::span<double> values) const {
    if (values.empty()) return;
    values[held_] = 0;
    Eigen::Map<MatrixXd> column(values.data(), std::ssize(values), 1);
    column = factors_.solve(MatrixXd(column));
  }

 private:
  int64_t held_;
  Eigen::LLT<MatrixXd> factors_;
};

}  // namespace

std::vector<double> pose_matrix(const FieldProblem& problem, const FieldEquations& equations) {
  const int64_t count = problem.pose_parameters(), width = int64_t{6} * problem.representatives();
  std::vector<double> entries(count * count);
  if (count == 0) return entries;
  // Each volume moves the mean that all are compared with. That ties every two, by the part of their derivatives that
  // the representatives' span (Nyström's approximation). It is exact for those, and elsewhere only shortens the step.
  const Eigen::Map<const MatrixXd> products(equations.representative_products.data(), width, count);
  MatrixXd among_representatives(width, width);
  for (int k = 0; k < problem.representatives(); ++k)
    among_representatives.middleCols(int64_t{6} * k, 6) =
        products.middleCols(int64_t{6} * (problem.representative(k) - 1), 6);
  constexpr double ridge_share = 2e-5;  // The sums are floats.
  among_representatives.diagonal().array() += ridge_share * among_representatives.diagonal().array() + 1e-9;
  Eigen::Map<MatrixXd> matrix(entries.data(), count, count);
  matrix = products.transpose() * among_representatives.llt().solve(MatrixXd(products)) / -problem.volumes();
  for (int64_t first = 0; first < count; first += 6)
    matrix.block(first, first, 6, 6) += Eigen::Map<const MatrixXd>(&equations.own_products[6 * first], 6, 6);
  return entries;
}

FieldStep gauss_newton_step(FieldEngine& engine, const FieldProblem& problem, FieldEquations equations,
                            const StepTerms& terms) {
  const int64_t knots = problem.knots.voxels();
  const double mean_diagonal = std::reduce(equations.diagonal.begin(), equations.diagonal.end(), 0.0) / knots;
  FieldSystem system{
      .right_side = std::move(equations.gradient),
      .preconditioner = std::move(equations.diagonal),
      .stiffness = static_cast<float>(terms.stiffness),
      .damping = static_cast<float>((problem.moves ? moving_damping : still_damping) * mean_diagonal + 1e-20),
      .iterations = terms.iterations,
      .tolerance = solver_tolerance};
  const auto added = static_cast<float>(system.damping + terms.stiffness * problem.roughness_diagonal());
  for (int64_t at = 0; at < knots; ++at) {
    system.right_side[at] = -system.right_side[at] - system.stiffness * equations.roughness_gradient[at];
    system.preconditioner[at] = 1 / (system.preconditioner[at] + added);
  }

  // The poses are few, so they are eliminated, which leaves the field their Schur complement.
  const PoseSolver solve_poses(pose_matrix(problem, equations), problem.pose_parameters(), terms.held_parameter);
  system.solve_poses = std::cref(solve_poses);
  std::vector<double> eliminated = equations.pose_gradient;
  solve_poses(eliminated);
  for (size_t k = 0; k < eliminated.size(); ++k) {
    const auto share = static_cast<float>(eliminated[k]);
    for (int64_t at = 0; at < knots; ++at) system.right_side[at] += share * equations.couplings[k * knots + at];
  }

  FieldStep step{engine.solve(system), std::move(equations.pose_gradient)};
  for (size_t k = 0; k < step.poses.size(); ++k) {
    step.poses[k] = -std::transform_reduce(step.coefficients.begin(), step.coefficients.end(),
                                           &equations.couplings[k * knots], step.poses[k]);
  }
  solve_poses(step.poses);
  return step;
}

}  // namespace twinvox

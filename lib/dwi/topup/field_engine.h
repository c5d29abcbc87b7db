#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "maths/epi_warp.h"
#include "numerics/banded_map.h"

// The cost of a susceptibility field under which reversed volumes agree (Andersson, Skare and Ashburner, 2003), and its
// Gauss-Newton equations. The spline is separable, so their matrix is never formed.

namespace twinvox {

/// Volumes that one susceptibility field displaced in different directions, and the spline that is to describe it.
struct FieldProblem {
  CentredGrid grid;
  std::span<const float> samples;  ///< Read only while the engine is opened.
  std::vector<int> axes;           ///< Of each volume's phase encoding.
  std::array<Taps, 3> filters;     ///< Smooth the samples, and turn them into coefficients of `basis`.
  SplineBasis basis;

  CentredGrid points;                       ///< Where the corrected volumes are compared. It shares the grid's centre.
  CentredGrid knots;                        ///< Only their number and spacing matter.
  std::array<BandedMap, 3> values, slopes;  ///< From knots to points along each axis. Slopes are per mm.
  bool penalises_slope = false;             ///< Rather than curvature.
  bool moves = false;                       ///< Whether linearise() covers the poses too.

  int volumes() const { return static_cast<int>(axes.size()); }
  /// Every volume but the first has three translations in mm and three rotations in radians. They act on its way back
  /// to the reference: the first add to that translation, and the others follow that rotation.
  int pose_parameters() const { return moves ? 6 * (volumes() - 1) : 0; }
  /// The volumes, evenly spread among those that move, whose derivatives are multiplied with every other's. Corrected
  /// volumes look alike, so a few stand for all, and the work grows no faster than their number.
  int representatives() const { return std::min(volumes() - 1, 4); }
  int representative(int k) const { return 1 + (2 * k + 1) * (volumes() - 1) / (2 * representatives()); }
  /// Of the roughness matrix, away from the edges.
  double roughness_diagonal() const;
};

struct FieldCost {
  double mismatch = 0;   ///< The squared differences of the corrected volumes from their mean, over the points.
  double points = 0;     ///< How many count. One that a volume did not quite see counts less.
  double roughness = 0;  ///< The squared second, or first, differences of the coefficients per mm, over the knots.
};

/// Half the gradients of the cost's terms, and parts of the Gauss-Newton matrix of the mismatch.
struct FieldEquations {
  std::vector<float> gradient, roughness_gradient, diagonal;
  std::vector<float> couplings;  ///< For each pose parameter, its row of the matrix over the knots.
  std::vector<double> pose_gradient;
  /// For each pose parameter, the products of its derivative with the six of its own volume, and of each
  /// representative.
  std::vector<double> own_products, representative_products;
};

/// (Gauss-Newton matrix + stiffness × roughness matrix + damping - couplingsᵀ P⁻¹ couplings) step = right_side
struct FieldSystem {
  std::vector<float> right_side;
  std::vector<float> preconditioner;  ///< About the inverse of the diagonal.
  /// Multiplies by P⁻¹, the inverse of the poses' matrix. The couplings are those of the last linearisation.
  std::function<void(std::span<double>)> solve_poses;
  float stiffness = 0, damping = 0;
  int iterations = 0;
  double tolerance = 0;  ///< The share of the residual at which to stop early.
};

/// A FieldProblem on a backend. Each call continues from the one before.
class FieldEngine {
 public:
  virtual ~FieldEngine() = default;

  /// The warps give each volume's pose and readout; their eddy terms are not used.
  virtual FieldCost evaluate(std::span<const float> coefficients, std::span<const EpiWarp> warps) = 0;
  virtual FieldEquations linearise() = 0;
  /// By conjugate gradients, from zero.
  virtual std::vector<float> solve(const FieldSystem& system) = 0;
};

/// Throws if it would not fit the limits.
std::unique_ptr<FieldEngine> open_field_engine(const FieldProblem& problem, Backend& backend,
                                               const Limits& limits = {});

}  // namespace twinvox

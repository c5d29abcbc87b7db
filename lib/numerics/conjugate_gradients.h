#pragma once

#include <functional>
#include <span>
#include <utility>

// Preconditioned conjugate gradients for Ax = b (Hestenes and Stiefel, 1952), in the form of Nocedal and Wright,
// Numerical Optimization, algorithm 5.3.

namespace twinvox {

/// The arithmetic that ConjugateGradients needs, for short vectors on the host. A Vector refers to its values.
template <typename T>
struct SpanAlgebra {
  using Vector = std::span<T>;

  static double dot(Vector x, Vector y) {
    double sum = 0;
    for (size_t at = 0; at < x.size(); ++at) sum += double{x[at]} * y[at];
    return sum;
  }
  /// y = a x + b y
  static void combine(double a, Vector x, double b, Vector y) {
    for (size_t at = 0; at < x.size(); ++at) y[at] = static_cast<T>(a * x[at] + b * y[at]);
  }
};

/// Takes one step at a time, on vectors that the caller owns, so that a solve can be saved and taken up again.
template <typename Algebra>
class ConjugateGradients {
 public:
  using Vector = typename Algebra::Vector;
  /// Overwrites `out` with a symmetric, positive definite matrix times `in`.
  using Operator = std::function<void(Vector in, Vector out)>;

  /// The first three are all that one step hands to the next.
  struct Vectors {
    Vector solution;
    Vector residual;  ///< A × solution − b, so −b for a start from zero.
    Vector direction;
    Vector scratch;
  };

  /// Continues along `vectors.direction`. A new solve calls restart() first. `precondition` is about A⁻¹, or empty.
  ConjugateGradients(Algebra algebra, const Vectors& vectors, Operator multiply, Operator precondition = {})
      : algebra_(algebra), vectors_(vectors), multiply_(std::move(multiply)), precondition_(std::move(precondition)) {
    measure_residual();
  }

  /// The residual's product with the preconditioned residual.
  double squared_residual() const { return squared_residual_; }

  /// Takes the direction of steepest descent. The one before must be finite.
  void restart() { algebra_.combine(-1, preconditioned(), 0, vectors_.direction); }

  /// False, with the solution unchanged, if A is not positive along the direction, as when that is zero.
  bool step() {
    multiply_(vectors_.direction, vectors_.scratch);
    const double curvature = algebra_.dot(vectors_.direction, vectors_.scratch), before = squared_residual_;
    if (!(curvature > 0)) return false;
    algebra_.combine(before / curvature, vectors_.direction, 1, vectors_.solution);
    algebra_.combine(before / curvature, vectors_.scratch, 1, vectors_.residual);
    measure_residual();
    algebra_.combine(-1, preconditioned(), squared_residual_ / before, vectors_.direction);
    return true;
  }

  /// Restarts, and takes at most `steps` steps while squared_residual() is above `enough`.
  void solve(int steps, double enough) {
    restart();
    while (steps > 0 && squared_residual_ > enough && step()) --steps;
  }

 private:
  Vector preconditioned() const { return precondition_ ? vectors_.scratch : vectors_.residual; }

  void measure_residual() {
    if (precondition_) precondition_(vectors_.residual, vectors_.scratch);
    squared_residual_ = algebra_.dot(vectors_.residual, preconditioned());
  }

  Algebra algebra_;
  Vectors vectors_;
  Operator multiply_, precondition_;
  double squared_residual_ = 0;
};

}  // namespace twinvox

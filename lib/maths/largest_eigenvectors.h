#pragma once

#include <cmath>

#include "maths/team.h"

// Householder's reduction to a tridiagonal matrix, bisection, and inverse iteration (Golub and Van Loan, Matrix
// Computations, sections 8.3 and 8.4). Eigen's solver finds all eigenvectors, and does not run on a GPU.

namespace twinvox {

/// The eigenvalues of a positive semidefinite matrix that exceed a level of about 1, with their vectors.
template <typename Team>
class LargestEigenvectors {
 public:
  using Floats = typename Team::Floats;

  /// `scratch` holds three padded matrices and five rows. Its padding must be zero, and stays so.
  TWINVOX_HOST_DEVICE LargestEigenvectors(Team team, int order, float* scratch)
      : team_(team),
        order_(order),
        stride_(padded_row(order)),
        matrix_(scratch),
        reflectors_(row_of(matrix_, stride_)),
        vectors_(row_of(reflectors_, stride_)),
        diagonal_(row_of(vectors_, stride_)),
        beside_(diagonal_ + stride_),
        pending_(beside_ + stride_),
        product_(pending_ + stride_),
        values_(product_ + stride_) {}

  /// The caller fills it. solve() destroys it, and the caller may then use its first `order` rows.
  TWINVOX_HOST_DEVICE float* matrix() const { return matrix_; }
  /// From the largest down.
  TWINVOX_HOST_DEVICE const float* values() const { return values_; }
  /// One in each column: orthogonal, and of any length.
  TWINVOX_HOST_DEVICE const float* vectors() const { return vectors_; }

  /// Returns how many there are.
  TWINVOX_HOST_DEVICE int solve(float level) const {
    for (int k = 0; k < order_; ++k) reduce_row(k);
    const int count = static_cast<int>(count_above(level));
    float trace = level;
    for (int k = 0; k < order_; ++k) trace += std::fabs(diagonal_[k]);
    each_index(team_, order_ * padded_row(count), [&](int index) {
      // Equal eigenvalues need unlike starts.
      const unsigned bits = (index + 1U) * 2654435761U, mixed = (bits ^ bits >> 15) * 2246822519U;
      vectors_[index % order_ * stride_ + index / order_] = static_cast<float>(static_cast<int>(mixed)) * 0x1p-31F;
    });
    each_floats(team_, 0, count, [&](int first) {
      Team::at(values_ + first) = bisected(first, level, trace);
      iterate_inversely(first);
    });
    if (team_.rank() == 0) part_close_vectors(count);
    team_.sync();
    each_floats(team_, 0, count, [&](int first) { reflect_back(first); });
    return count;
  }

 private:
  TWINVOX_HOST_DEVICE float* row_of(float* matrix, int row) const { return matrix + std::int64_t{row} * stride_; }

  /// Finds the reflector h that clears row k, with h·h = 2. The reflection of the row before, A -= v wᵀ + w vᵀ, is
  /// still pending, so that one pass over the matrix serves both.
  TWINVOX_HOST_DEVICE void reduce_row(int k) const {
    float *h = row_of(reflectors_, k), *w = pending_;
    const float* v = k > 0 ? h - stride_ : w;
    if (k == 0) each_floats(team_, 0, stride_, [&](int i) { Team::at(w + i) = Floats{}; });
    const int first = k / team_row * team_row;
    const auto reflected = [&](int j, int i) {
      return Team::at(row_of(matrix_, j) + i) - v[j] * Team::at(w + i) - w[j] * Team::at(v + i);
    };
    if (team_.rank() == 0) diagonal_[k] = matrix_[k * stride_ + k] - 2 * v[k] * w[k];
    each_floats(team_, first, stride_, [&](int i) {
      const Floats at = Team::counting_from(i);
      Team::at(h + i) = ((at > static_cast<float>(k)) & (at < static_cast<float>(order_))) ? reflected(k, i) : Floats{};
    });
    if (k + 1 == order_) return;

    const float squares = team_.dot(h, h, first, stride_), lead = h[k + 1];
    const float image = -std::copysign(std::sqrt(squares), lead);
    const float scale = squares > 1e-20F ? 1 / std::sqrt(squares - image * lead) : 0;
    team_.sync();
    if (team_.rank() == 0) beside_[k] = image;
    each_floats(team_, k, stride_, [&](int i) {
      const Floats value = Team::at(h + i);
      Team::at(h + i) = scale * (Team::counting_from(i) == static_cast<float>(k + 1) ? value - image : value);
    });
    each_floats(team_, first, stride_, [&](int i) {
      Floats sums[2] = {};
      const Floats own_v = Team::at(v + i), own_w = Team::at(w + i);
      for (int j = (k + 1) / 4 * 4; j < order_; j += 4) {
        Floats rows[4];  // All are loaded before any is stored, so that a GPU waits for its memory once.
        TWINVOX_UNROLL
        for (int r = 0; r < 4; ++r) {
          rows[r] = Team::at(row_of(matrix_, j + r) + i) - v[j + r] * own_w - w[j + r] * own_v;
          sums[r % 2] += h[j + r] * rows[r];
        }
        TWINVOX_UNROLL
        for (int r = 0; r < 4; ++r) Team::at(row_of(matrix_, j + r) + i) = rows[r];
      }
      Team::at(product_ + i) = Team::counting_from(i) > static_cast<float>(k) ? sums[0] + sums[1] : Floats{};
    });
    const float along = team_.dot(h, product_, first, stride_) / 2;
    each_floats(team_, first, stride_,
                [&](int i) { Team::at(w + i) = Team::at(product_ + i) - along * Team::at(h + i); });
  }

  /// The next pivot of the tridiagonal matrix less `shift`, kept away from zero.
  template <typename Value>
  TWINVOX_HOST_DEVICE Value pivot_at(int k, Value shift, Value before) const {
    const Value least = 1e-7F * shift;
    const Value pivot = diagonal_[k] - shift - (k > 0 ? beside_[k - 1] * beside_[k - 1] : 0.0F) / before;
    return size_of(pivot) < least ? -least : pivot;
  }

  /// By the signs of the pivots (Sturm).
  template <typename Value>
  TWINVOX_HOST_DEVICE Value count_above(Value level) const {
    Value pivot = level, count{};
    for (int k = 0; k < order_; ++k) {
      pivot = pivot_at(k, level, pivot);
      count = pivot > 0.0F ? count + 1.0F : count;
    }
    return count;
  }

  /// Halves the logarithm of the interval, since the eigenvalues span many orders of magnitude.
  TWINVOX_HOST_DEVICE Floats bisected(int first, float low, float high) const {
    Floats below = Floats{} + low;
    for (float ratio = std::sqrt(high / low); ratio > 1 + precision; ratio = std::sqrt(ratio)) {
      const Floats middle = ratio * below;
      below = count_above(middle) > Team::counting_from(first) ? middle : below;
    }
    return below;
  }

  TWINVOX_HOST_DEVICE void iterate_inversely(int first) const {
    constexpr int iterations = 3;
    const auto inverse_pivot = [&](int k) -> auto& { return Team::at(row_of(matrix_, k) + first); };
    const auto element = [&](int k) -> auto& { return Team::at(row_of(vectors_, k) + first); };
    // A shift that is a little off favours no direction among equal eigenvalues.
    const Floats shift = (1 + 8 * precision) * Team::at(values_ + first);
    Floats pivot = shift, scale = shift;
    for (int k = 0; k < order_; ++k) inverse_pivot(k) = 1.0F / (pivot = pivot_at(k, shift, pivot));
    for (int iteration = 0; iteration < iterations; ++iteration) {
      Floats carried{}, largest{};
      for (int k = 0; k < order_; ++k) {
        const Floats value = scale * element(k) - (k > 0 ? beside_[k - 1] : 0.0F) * carried;
        carried = element(k) = value * inverse_pivot(k);
      }
      largest = size_of(carried);
      for (int k = order_ - 2; k >= 0; --k) {
        carried = element(k) -= beside_[k] * inverse_pivot(k) * carried;
        largest = size_of(carried) > largest ? size_of(carried) : largest;
      }
      scale = shift / largest;
    }
  }

  /// Gram-Schmidt, for the rare vectors whose eigenvalues are too close to keep them orthogonal.
  TWINVOX_HOST_DEVICE void part_close_vectors(int count) const {
    for (int later = 1; later < count; ++later) {
      int earlier = later;
      while (earlier > 0 && values_[earlier - 1] < (1 + 500 * precision) * values_[earlier]) --earlier;
      for (; earlier < later; ++earlier) {
        float shared = 0, own = 0;
        for (const float* row = vectors_; row < row_of(vectors_, order_); row += stride_)
          shared += row[earlier] * row[later], own += row[earlier] * row[earlier];
        for (float* row = vectors_; row < row_of(vectors_, order_); row += stride_)
          row[later] -= shared / own * row[earlier];
      }
    }
  }

  TWINVOX_HOST_DEVICE void reflect_back(int first) const {
    float* column = vectors_ + first;
    for (int k = order_ - 2; k >= 0; --k) {
      const float* h = row_of(reflectors_, k);
      const int start = (k + 1) / 4 * 4;
      Floats sums[4] = {};
      for (int j = start; j < order_; j += 4) {
        TWINVOX_UNROLL
        for (int r = 0; r < 4; ++r) sums[r] += h[j + r] * Team::at(row_of(column, j + r));
      }
      const Floats along = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      for (int j = start; j < order_; j += 4) {
        TWINVOX_UNROLL
        for (int r = 0; r < 4; ++r) sums[r] = Team::at(row_of(column, j + r)) - h[j + r] * along;
        TWINVOX_UNROLL
        for (int r = 0; r < 4; ++r) Team::at(row_of(column, j + r)) = sums[r];
      }
    }
  }

  static constexpr float precision = 2e-6F;  ///< Of an eigenvalue, relative to itself.

  Team team_;
  int order_, stride_;
  float *matrix_, *reflectors_, *vectors_, *diagonal_, *beside_, *pending_, *product_, *values_;
};

TWINVOX_HOST_DEVICE std::int64_t eigenvector_scratch(int order) {
  return (3 * std::int64_t{padded_row(order)} + 5) * padded_row(order);
}

}  // namespace twinvox

#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "core/range.h"

namespace twinvox {

/// The factor L of a positive definite matrix L Lᵀ that is zero beyond `reach` entries from its diagonal.
class Cholesky {
 public:
  Cholesky(std::vector<double> matrix, int64_t size, int64_t reach)
      : lower_(std::move(matrix)), size_(size), reach_(reach) {
    for (int64_t row = 0; row < size; ++row) {
      for (int64_t column = first_of(row); column <= row; ++column) {
        double left = at(row, column);
        for (int64_t k = first_of(row); k < column; ++k) left -= at(row, k) * at(column, k);
        lower_[row * size + column] = column < row ? left / at(column, column) : std::sqrt(left);
      }
    }
  }

  double at(int64_t row, int64_t column) const { return lower_[row * size_ + column]; }

  /// Multiplies by the inverse of L.
  void solve_lower(std::span<double> vector) const {
    for (int64_t row = 0; row < size_; ++row) {
      for (int64_t k = first_of(row); k < row; ++k) vector[row] -= at(row, k) * vector[k];
      vector[row] /= at(row, row);
    }
  }
  /// Multiplies by the inverse of Lᵀ.
  void solve_upper(std::span<double> vector) const {
    for (int64_t row = size_; row-- > 0;) {
      vector[row] /= at(row, row);
      for (int64_t k = first_of(row); k < row; ++k) vector[k] -= at(row, k) * vector[row];
    }
  }
  void solve(std::span<double> vector) const {
    solve_lower(vector);
    solve_upper(vector);
  }

 private:
  int64_t first_of(int64_t row) const { return std::max<int64_t>(row - reach_, 0); }

  std::vector<double> lower_;
  int64_t size_, reach_;
};

}  // namespace twinvox

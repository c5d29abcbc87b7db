#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "core/range.h"

namespace twinvox {

/// Normal equations whose rows are stored from their first entry to the diagonal, and solved by Cholesky's
/// factorisation within that envelope (Jennings 1966). A few long rows leave the others short.
class SkylineCholesky {
 public:
  struct Term {
    int unknown;
    double factor;
  };

  /// Starts from a matrix of zeros. `first_columns` has one for each row.
  void reset(std::span<const int> first_columns) {
    first_.assign(first_columns.begin(), first_columns.end());
    origins_.resize(first_.size());
    int64_t stored = 0;
    for (int i = 0; i < std::ssize(first_); ++i) {
      origins_[i] = stored - first_[i];
      stored += i + 1 - first_[i];
    }
    entries_.assign(stored, 0);
  }

  /// Adds the cost weight · (Σ factor · unknown)². The unknowns must ascend.
  void add_square(std::span<const Term> terms, double weight) {
    for (size_t a = 0; a < terms.size(); ++a) {
      const double scaled = weight * terms[a].factor;
      for (size_t b = 0; b <= a; ++b) at(terms[a].unknown, terms[b].unknown) += scaled * terms[b].factor;
    }
  }

  /// Adds that cost for `stencil` at every place where it fits.
  template <int Length>
  void add_differences(const double (&stencil)[Length], double weight) {
    Term terms[Length];
    for (int first = 0; first + Length <= std::ssize(first_); ++first) {
      for (int k = 0; k < Length; ++k) terms[k] = {first + k, stencil[k]};
      add_square(terms, weight);
    }
  }

  /// In place, with the reciprocals on the diagonal.
  void factorise() {
    for (int i = 0; i < std::ssize(first_); ++i) {
      for (int j = first_[i]; j <= i; ++j) {
        double left = at(i, j);
        for (int k = std::max(first_[i], first_[j]); k < j; ++k) left -= at(i, k) * at(j, k);
        at(i, j) = j < i ? left * at(j, j) : 1 / std::sqrt(left);
      }
    }
  }

  void solve(std::span<double> values) {
    for (int i = 0; i < std::ssize(values); ++i) {
      for (int k = first_[i]; k < i; ++k) values[i] -= at(i, k) * values[k];
      values[i] *= at(i, i);
    }
    for (int i = static_cast<int>(values.size()) - 1; i >= 0; --i) {
      values[i] *= at(i, i);
      for (int k = first_[i]; k < i; ++k) values[k] -= at(i, k) * values[i];
    }
  }

 private:
  double& at(int row, int column) { return entries_[origins_[row] + column]; }

  std::vector<int> first_;
  std::vector<int64_t> origins_;
  std::vector<double> entries_;
};

}  // namespace twinvox

#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <vector>

#include "core/parallel.h"
#include "core/range.h"

namespace twinvox {

/// Normal equations for a chain of blocks, each tied to the next and to some unknowns that all of them share.
/// Block-tridiagonal elimination, with a Schur complement for the shared unknowns, solves them in time proportional to
/// the length of the chain.
class ChainSystem {
 public:
  using Index = Eigen::Index;
  struct Term {
    Index unknown;
    double factor;
  };

  ChainSystem(Index blocks, Index width, Index shared)
      : blocks_(blocks),
        width_(width),
        own_(Eigen::MatrixXd::Zero(blocks * width, width)),
        links_(Eigen::VectorXd::Zero(blocks * width)),
        border_(Eigen::MatrixXd::Zero(blocks * width + shared, shared + 1)) {}

  Index in_block(Index block, Index place) const { return block * width_ + place; }
  Index shared(Index place) const { return blocks_ * width_ + place; }

  /// Adds to one entry of the matrix; the caller adds to its mirror image too. Of two neighbouring blocks, only the
  /// same places may be tied.
  void add(Index row, Index column, double value) {
    if (column >= shared(0)) {
      border_(row, column - shared(0)) += value;
    } else if (row / width_ == column / width_) {
      own_(row, column % width_) += value;
    } else if (row < shared(0) && row == column + width_) {
      links_[row] += value;
    }
  }
  void add_right(Index row, double value) { border_(row, border_.cols() - 1) += value; }

  /// Adds the cost weight · (Σ factor · unknown − target)².
  void add_square(const std::vector<Term>& terms, double target, double weight) {
    for (const Term& row : terms) {
      for (const Term& column : terms) add(row.unknown, column.unknown, weight * row.factor * column.factor);
      add_right(row.unknown, weight * row.factor * target);
    }
  }

  struct Solution {
    Eigen::VectorXd values;
    Eigen::VectorXd variances;  ///< Of a block's unknowns, given the shared ones and the later blocks.
    Eigen::MatrixXd shared_covariance;
  };

  /// Uses the system up.
  Solution solve() {
    const Index count = border_.cols() - 1, chain = shared(0);
    Solution solution{Eigen::VectorXd(chain + count), Eigen::VectorXd(chain), {}};
    Eigen::MatrixXd eliminated(chain, count + 1);
    for (Index first = 0; first < chain; first += width_) {
      auto own = own_.middleRows(first, width_);
      const auto link = links_.segment(first, width_).asDiagonal();
      if (first > 0) own -= link * own_.middleRows(first - width_, width_) * link;
      own = inverse(own);
      solution.variances.segment(first, width_) = own.diagonal();
    }
    in_bands(count + 1, [&](Index column, Index columns) {
      for (Index first = 0; first < chain; first += width_) {
        auto border = border_.block(first, column, width_, columns);
        if (first > 0)
          border -=
              links_.segment(first, width_).asDiagonal() * eliminated.block(first - width_, column, width_, columns);
        eliminated.block(first, column, width_, columns).noalias() = own_.middleRows(first, width_) * border;
      }
    });
    // Most of the work is here. Only the lower triangle is needed, and its bands of rows are independent.
    Eigen::MatrixXd reduced = border_.bottomLeftCorner(count, count);
    in_bands(count, [&](Index row, Index rows) {
      reduced.block(row, 0, rows, row + rows).noalias() -=
          border_.block(0, row, chain, rows).transpose() * eliminated.leftCols(row + rows);
    });
    const Eigen::VectorXd right =
        border_.col(count).tail(count) - border_.topLeftCorner(chain, count).transpose() * eliminated.col(count);
    const Eigen::LLT<Eigen::MatrixXd> factors(reduced);
    solution.shared_covariance = Eigen::MatrixXd::Identity(count, count);
    in_bands(count, [&](Index column, Index columns) {
      Eigen::MatrixXd band = solution.shared_covariance.middleCols(column, columns);
      factors.solveInPlace(band);
      solution.shared_covariance.middleCols(column, columns) = band;
    });
    solution.values.tail(count) = solution.shared_covariance * right;
    solution.values.head(chain) = eliminated.col(count) - eliminated.leftCols(count) * solution.values.tail(count);
    for (Index first = chain - 2 * width_; first >= 0; first -= width_) {
      const Eigen::VectorXd coupled =
          links_.segment(first + width_, width_).cwiseProduct(solution.values.segment(first + width_, width_));
      solution.values.segment(first, width_) -= own_.middleRows(first, width_) * coupled;
    }
    return solution;
  }

  static Eigen::MatrixXd inverse(const Eigen::MatrixXd& positive_definite) {
    return positive_definite.llt().solve(Eigen::MatrixXd::Identity(positive_definite.rows(), positive_definite.rows()));
  }

 private:
  /// Gives `task` the first index and the size of each band, the last band first.
  static void in_bands(Index count, const std::function<void(Index, Index)>& task) {
    const std::vector<Range> bands = split({0, count}, 8);
    parallel_for(std::ssize(bands),
                 [&](int64_t k) { task(bands[bands.size() - 1 - k].begin, bands[bands.size() - 1 - k].size()); });
  }

  Index blocks_, width_;
  Eigen::MatrixXd own_;
  Eigen::VectorXd links_;   // From each block to the one before.
  Eigen::MatrixXd border_;  // The columns of the shared unknowns, and then the right-hand side.
};

}  // namespace twinvox

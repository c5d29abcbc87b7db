#include "dwi/topup/restoration.h"

#include <algorithm>
#include <array>

#include "core/parallel.h"
#include "core/vector.h"
#include "maths/spline.h"
#include "numerics/skyline_cholesky.h"

namespace twinvox {
namespace {

/// The weights of five neighbouring voxels in the signal that precedes a point of the middle one.
using Shares = std::array<double, 5>;
constexpr Shares at_voxel_start{1, 1, 0, 0, 0}, at_voxel_end{1, 1, 1, 0, 0};

/// Interpolates the running sum of the signal through six voxel edges. That conserves signal under any stretch, and
/// does not blur as sharing each voxel out by area would.
Shares shares_before(double fraction) {
  const double a = fraction + 2, b = fraction + 1, c = fraction, d = fraction - 1, e = fraction - 2, f = fraction - 3;
  const double ab = a * b, cd = c * d, ef = e * f;
  Shares shares{a * cd * ef * (1.0 / 24), ab * d * ef * (-1.0 / 12), ab * c * ef * (1.0 / 12),
                ab * cd * f * (-1.0 / 24), ab * cd * e * (1.0 / 120)};
  for (int k = 3; k >= 0; --k) shares[k] += shares[k + 1];
  return shares;
}

/// The equations of one line after another.
class LineRestorer {
 public:
  LineRestorer(const CentredGrid& grid, int axis, std::span<const DistortedVolumes> recorded, double lambda)
      : recorded_(recorded),
        lambda_(lambda),
        count_(grid.size[axis]),
        stride_(stride_of(axis, grid.size)),
        voxels_(grid.voxels()),
        rows_(recorded.size() * count_),
        first_(count_),
        values_(count_) {}

  void restore(int64_t start, std::span<float> volumes) {
    for (size_t k = 0; k < recorded_.size(); ++k) spread(&recorded_[k].displacement[start], &rows_[k * count_]);
    assemble();
    for (const DistortedVolumes& one : recorded_) damp(&one.displacement[start]);
    normal_.factorise();
    for (; start < std::ssize(volumes); start += voxels_) {
      std::ranges::fill(values_, 0);
      const Row* row = rows_.data();
      for (const DistortedVolumes& one : recorded_) {
        for (int j = 0; j < count_; ++j, ++row) {
          for (const auto [source, weight] : *row) values_[source] += weight * one.samples[start + j * stride_];
        }
      }
      normal_.solve(values_);
      for (int i = 0; i < count_; ++i) volumes[start + i * stride_] = static_cast<float>(values_[i]);
    }
  }

 private:
  using Term = SkylineCholesky::Term;
  /// What one recorded voxel holds, by ascending source.
  using Row = std::vector<Term>;

  /// Where the edge before a true voxel lands. Recorded voxel j spans j to j + 1.
  double landing(const float* displacement, int edge) const {
    const auto at = [&](int i) { return double{displacement[std::clamp(i, 0, count_ - 1) * stride_]}; };
    return edge + clamped<double>((9 * (at(edge - 1) + at(edge)) - at(edge - 2) - at(edge + 1)) / 16, -count_, count_);
  }

  void deposit(Row& row, int voxel, const Shares& from, const Shares& to) const {
    for (int k = 0; k < 5; ++k) {
      const int source = std::clamp(voxel - 2 + k, 0, count_ - 1);
      if (row.empty() || row.back().unknown < source) row.push_back({source, 0});
      row[row.size() - 1 - (row.back().unknown - source)].factor += to[k] - from[k];
    }
  }

  /// Cuts each true voxel where it crosses into the next recorded one. Where the line folds, it runs backwards.
  void spread(const float* displacement, Row* rows) const {
    for (int j = 0; j < count_; ++j) rows[j].clear();
    double begin = landing(displacement, 0);
    for (int voxel = 0; voxel < count_; ++voxel) {
      const double end = landing(displacement, voxel + 1);
      const int last = static_cast<int>(std::floor(end)), heading = end < begin ? -1 : 1;
      Shares from = at_voxel_start;
      for (int j = static_cast<int>(std::floor(begin)); j != last; j += heading) {
        const Shares to = shares_before((j + std::max(heading, 0) - begin) / (end - begin));
        deposit(rows[extended_index(j, count_, true)], voxel, from, to);
        from = to;
      }
      deposit(rows[extended_index(last, count_, true)], voxel, from, at_voxel_end);
      begin = end;
    }
  }

  /// Between voxels the interpolation loses the finest detail, though a scanner does not. Solving would amplify it, and
  /// the noise with it; this penalty keeps the gain below one.
  void damp(const float* displacement) {
    constexpr double at_half_a_voxel = 0.3 / 64;
    for (int i = 1; i + 2 < count_; ++i) {
      const double fraction = wrap(landing(displacement, i + 1), 1);
      normal_.add_square(std::array<Term, 4>{{{i - 1, -1}, {i, 3}, {i + 1, -3}, {i + 2, 1}}},
                         4 * at_half_a_voxel * fraction * (1 - fraction));
    }
  }

  void assemble() {
    constexpr double ridge = 1e-7;  // Settles what nothing recorded when lambda is zero.
    // Pile-up widens a few rows, and wrapping fills a few.
    for (int i = 0; i < count_; ++i) first_[i] = std::max(i - 3, 0);
    for (const Row& row : rows_) {
      for (const Term& part : row) first_[part.unknown] = std::min(first_[part.unknown], row.front().unknown);
    }
    normal_.reset(first_);
    for (const Row& row : rows_) normal_.add_square(row, 1);
    normal_.add_differences({1, -2, 1}, lambda_);
    normal_.add_differences({1}, ridge);
  }

  std::span<const DistortedVolumes> recorded_;
  double lambda_;
  int count_;
  int64_t stride_, voxels_;
  std::vector<Row> rows_;
  std::vector<int> first_;
  std::vector<double> values_;
  SkylineCholesky normal_;
};

}  // namespace

std::vector<float> restored(const CentredGrid& grid, int axis, std::span<const DistortedVolumes> recorded,
                            double lambda) {
  std::vector<float> volumes(recorded.front().samples.size());
  const Int3 face = grid.size.with(axis, 1);
  const std::vector<Range> runs = split({0, face.product()}, 128);
  parallel_for(std::ssize(runs), [&](int64_t run) {
    LineRestorer restorer(grid, axis, recorded, lambda);
    for (int64_t line = runs[run].begin; line < runs[run].end; ++line) {
      restorer.restore(offset_of(voxel_at(line, face), grid.size), volumes);
    }
  });
  return volumes;
}

}  // namespace twinvox

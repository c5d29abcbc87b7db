#include "registration/metric/similarity.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "maths/matching.h"

namespace twinvox::registration {
namespace {

/// A histogram, with its sums along each axis.
struct Joint {
  Joint(std::span<const std::uint64_t> histogram, int bin_count) : counts(histogram), bins(bin_count) {
    for_each([&](int row, int column, double count) { rows[row] += count, columns[column] += count; });
    total = std::accumulate(rows.begin(), rows.end(), 0.0);
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (int row = 0; row < bins; ++row) {
      for (int column = 0; column < bins; ++column)
        visit(row, column, static_cast<std::int64_t>(counts[row * bins + column]) / double{whole_count});
    }
  }

  std::span<const std::uint64_t> counts;
  int bins;
  std::array<double, max_bins> rows{}, columns{};
  double total = 0;
};

double mutual_information(const Joint& joint, std::span<float> table) {
  // A little in every bin keeps a lone point from having a gradient without limit.
  constexpr double floor = 0.02;
  const double total = joint.total + floor * joint.bins * joint.bins;
  double sum = 0;
  joint.for_each([&](int row, int column, double count) {
    const float log_ratio = std::log(
        static_cast<float>((count + floor) * total /
                           ((joint.rows[row] + floor * joint.bins) * (joint.columns[column] + floor * joint.bins))));
    sum += count * log_ratio;
    if (!table.empty()) table[row * joint.bins + column] = log_ratio / joint.total;
  });
  return sum / joint.total;
}

/// Both windows keep a value's mean, and the target's adds the same variance to all. So the slopes of these moments are
/// those of the values themselves, however wide the bins.
double gaussian_information(const Joint& joint, const Measure& measure, std::span<float> table) {
  std::array<double, max_bins> a{}, b{};
  double mean_a = 0, mean_b = 0;
  for (int bin = 0; bin < joint.bins; ++bin) {
    a[bin] = value_of_row(bin, joint.bins);
    b[bin] = measure.target_scale * value_of_column(bin, joint.bins) + measure.target_offset;
    mean_a += a[bin] * joint.rows[bin] / joint.total;
    mean_b += b[bin] * joint.columns[bin] / joint.total;
  }
  double aa = 1e-12, ab = 0, bb = 0;
  joint.for_each([&](int row, int column, double count) {
    const double from_a = a[row] - mean_a, from_b = b[column] - mean_b, share = count / joint.total;
    aa += share * from_a * from_a, ab += share * from_a * from_b, bb += share * from_b * from_b;
  });

  // Correlation is the squared difference from the line that best predicts a from b.
  const bool is_fitted = measure.metric == Metric::correlation;
  const double gain = is_fitted ? ab / bb : 1, bias = is_fitted ? mean_a - gain * mean_b : 0;
  const double apart = std::pow(mean_a - gain * mean_b - bias, 2);
  const double residual = aa - 2 * gain * ab + gain * gain * bb + apart, unrelated = is_fitted ? aa : aa + bb + apart;
  joint.for_each([&](int row, int column, double) {
    if (table.empty()) return;
    table[row * joint.bins + column] = -std::pow(a[row] - gain * b[column] - bias, 2) / (2 * residual * joint.total);
  });
  return std::log(unrelated / residual) / 2;
}

}  // namespace

Similarity similarity_of(std::span<const std::uint64_t> histogram, const Measure& measure, std::span<float> table) {
  const Joint joint(histogram, measure.bins);
  if (joint.total < 1) {
    std::ranges::fill(table, 0.0F);
    return {};
  }
  return {joint.total, measure.metric == Metric::mutual_information ? mutual_information(joint, table)
                                                                    : gaussian_information(joint, measure, table)};
}

}  // namespace twinvox::registration

#include "registration/metric/metric_level.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/require_within.h"
#include "core/parallel.h"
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

MetricLevel::MetricLevel(const ImagePair& pair, int step, int64_t points, int bins)
    : monitor_(pair.monitor), voxel_mm_(pair.source.voxel_mm(step)), centre_(pair.source.centre()) {
  const ImageStatistics &source = pair.source.statistics(), &target = pair.target.statistics();
  const double range = double{source.high} - source.low;
  measure_ = {pair.metric, bins, (double{target.high} - target.low) / range, (double{target.low} - source.low) / range};
  {
    const HostStage stage(pair.monitor, "pyramids");
    points_ = pair.source.scatter(step, points);
    to_index_ = inverse(index_to_world(pair.target.level(step).grid));
  }
  if (std::ssize(points_) < fewest_points) {
    throw InputError(
        "too little of {} counts: its mask, or what is not missing, is thin or lies at its faces. Widen the mask",
        pair.source.name());
  }
  Vec3 squares;
  for (const auto& [at, value, weight] : points_) {
    weight_ += weight;
    squares = squares + weight * Vec3{at.x * at.x, at.y * at.y, at.z * at.z};
  }
  for (int axis = 0; axis < 3; ++axis) spread_[axis] = std::sqrt(squares[axis] / weight_);
  const Matching matching{points_, pair.target.level(step).target(), bins};
  if (pair.backend.is_gpu()) require_within(pair.limits, {0, matching.device_bytes()}, "the images");
  matcher_ = pair.backend.registration().open_matcher(matching);
}

std::vector<Evaluation> MetricLevel::evaluate(std::span<const Affine> poses, std::optional<Model> model) const {
  const Stopwatch clock;
  std::vector<Evaluation> found(poses.size());
  for (const Range batch : split({0, std::ssize(poses)}, Matching::max_maps))
    evaluate_batch(poses.subspan(batch.begin, batch.size()), model,
                   std::span(found).subspan(batch.begin, batch.size()));
  monitor_.add_seconds("match", clock.seconds());
  return found;
}

double MetricLevel::linear_share(const Affine& pose) const {
  const Similarity linear =
      similarity_of(matcher_->histograms(std::array{index_map(pose)}), {Metric::correlation, measure_.bins}, {});
  return 1 - std::exp(-2 * linear.information);
}

IndexMap MetricLevel::index_map(const Affine& pose) const {
  const auto [matrix, offset] = to_index_ * pose * shift_by(centre_);
  return {{narrowed(matrix.rows[0]), narrowed(matrix.rows[1]), narrowed(matrix.rows[2])}, narrowed(offset)};
}

void MetricLevel::evaluate_batch(std::span<const Affine> poses, std::optional<Model> model,
                                 std::span<Evaluation> found) const {
  const auto maps = transformed<IndexMap>(poses, [&](const Affine& pose) { return index_map(pose); });
  const std::vector<std::uint64_t> histograms = matcher_->histograms(maps);
  const int64_t cells = int64_t{measure_.bins} * measure_.bins;
  std::vector<float> tables(model ? histograms.size() : 0);
  parallel_for(std::ssize(poses), [&](int64_t n) {
    const Similarity similarity =
        similarity_of(std::span(histograms).subspan(n * cells, cells), measure_,
                      model ? std::span(tables).subspan(n * cells, cells) : std::span<float>());
    constexpr double chance_nats = 0.1;  // What unrelated images seem to share, at one point for each cell.
    const double overlap = similarity.points / weight_, by_chance = chance_nats * cells / (similarity.points + 1);
    found[n] = {similarity, overlap, std::max(0.0, similarity.information - by_chance) * std::sqrt(overlap)};
  });
  if (!model) return;
  const std::vector<double> terms = matcher_->slopes(maps, tables);
  for (size_t n = 0; n < poses.size(); ++n)
    found[n].gradient = gradient_by_step(poses[n], std::span(terms).subspan(n * slope_terms, slope_terms), *model);
}

Step MetricLevel::gradient_by_step(const Affine& pose, std::span<const double> terms, Model model) const {
  const Mat3 back = transposed(to_index_.matrix * pose.matrix);
  // The gradient at the points, weighted by each of their coordinates and then by nothing.
  const auto moment = [&](int by) { return back * Vec3{terms[by], terms[4 + by], terms[8 + by]}; };
  Step gradient{moment(3).x, moment(3).y, moment(3).z};
  for (int axis = 0; axis < 3; ++axis) {
    const int next = (axis + 1) % 3, last = (axis + 2) % 3;
    if (model == Model::rigid) gradient[3 + axis] = (moment(next)[last] - moment(last)[next]) / lever_about(axis);
    for (int by = 0; model == Model::affine && by < 3; ++by)
      gradient[3 + 3 * axis + by] = moment(by)[axis] / spread_[by];
  }
  return gradient;
}

Affine MetricLevel::stepped(const Affine& pose, std::span<const double> step, Model model) const {
  Mat3 change;
  if (model == Model::rigid)
    change = rotation_from_vector({step[3] / lever_about(0), step[4] / lever_about(1), step[5] / lever_about(2)});
  for (int entry = 0; model == Model::affine && entry < 9; ++entry)
    change.rows[entry / 3][entry % 3] += step[3 + entry] / spread_[entry % 3];
  return pose * about(centre_, change, {step[0], step[1], step[2]});
}

double MetricLevel::distance(const Affine& a, const Affine& b) const {
  double squares = std::pow(norm(a(centre_) - b(centre_)), 2);
  for (int axis = 0; axis < 3; ++axis)
    squares += std::pow(spread_[axis] * norm(a.matrix.column(axis) - b.matrix.column(axis)), 2);
  return std::sqrt(squares);
}

}  // namespace twinvox::registration

#include "registration/metric/metric_level.h"

#include "backend/require_within.h"
#include "core/parallel.h"

namespace twinvox::registration {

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
  return {{as_floats(matrix.rows[0]), as_floats(matrix.rows[1]), as_floats(matrix.rows[2])}, as_floats(offset)};
}

void MetricLevel::evaluate_batch(std::span<const Affine> poses, std::optional<Model> model,
                                 std::span<Evaluation> found) const {
  std::vector<IndexMap> maps;
  for (const Affine& pose : poses) maps.push_back(index_map(pose));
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

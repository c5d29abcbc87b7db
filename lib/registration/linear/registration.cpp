#include "registration/linear/registration.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "registration/linear/bfgs.h"

namespace twinvox::registration {
namespace {

/// The points of a cubic grid within a ball, the middle first. With `is_packed`, every other one: the closest
/// packing.
std::vector<Vec3> ball_of(double radius, double spacing, bool is_packed) {
  const double pitch = is_packed ? spacing / std::sqrt(2.0) : spacing;
  const int reach = static_cast<int>(radius / pitch);
  std::vector<Vec3> points{{}};
  for (int z = -reach; z <= reach; ++z) {
    for (int y = -reach; y <= reach; ++y) {
      for (int x = -reach; x <= reach; ++x) {
        const Vec3 point = pitch * to_vector({x, y, z});
        if (norm(point) > 0 && norm(point) <= radius && (!is_packed || (x + y + z) % 2 == 0)) points.push_back(point);
      }
    }
  }
  return points;
}

void keep_best(const MetricLevel& level, std::vector<Candidate>& candidates, size_t most, double apart_mm) {
  constexpr double start_advantage = 1.03;
  std::vector<std::pair<double, size_t>> order;
  order.reserve(candidates.size());
  for (size_t n = 0; n < candidates.size(); ++n)
    order.emplace_back(-candidates[n].evaluation.score * (candidates[n].is_given ? start_advantage : 1), n);
  std::ranges::sort(order);
  std::vector<Candidate> kept;
  for (size_t rank = 0; rank < order.size() && kept.size() < most; ++rank) {
    const Candidate& candidate = candidates[order[rank].second];
    const auto twin = std::ranges::find_if(
        kept, [&](const Candidate& other) { return level.distance(candidate.pose, other.pose) < apart_mm; });
    twin == kept.end() ? kept.push_back(candidate) : void(twin->is_given |= candidate.is_given);
  }
  candidates = std::move(kept);
}

std::vector<Candidate> best_of(const MetricLevel& level, const std::vector<Affine>& poses, size_t most,
                               double apart_mm) {
  const std::vector<Evaluation> found = level.evaluate(poses, std::nullopt);
  std::vector<Candidate> candidates(poses.size());
  for (size_t n = 0; n < poses.size(); ++n) candidates[n] = {.pose = poses[n], .evaluation = found[n]};
  keep_best(level, candidates, most, apart_mm);
  return candidates;
}

/// The start, the start with the two centres of contrast brought together, and the best of a grid of shifts.
std::vector<Affine> likely_shifts(const ImagePair& pair, const MetricLevel& level, const Affine& start) {
  constexpr double usual_reach_mm = 70, most_steps = 6;  // About the radius of a head; and a bound on the work.
  constexpr double least_step_voxels = 1.5;              // Closer shifts lead to the same maximum.
  constexpr double least_gaps_per_reach = 2.5;           // The shifts that are kept lie well apart.
  constexpr size_t kept_shifts = 4;
  const double size = pair.source.statistics().size_mm;
  const double reach = std::clamp(usual_reach_mm, size / 3, size);
  std::vector<Affine> poses;
  for (const Vec3& shift : ball_of(reach, std::max(least_step_voxels * level.voxel_mm(), reach / most_steps), false))
    poses.push_back(shift_by(shift) * start);
  std::vector<Affine> likely{start,
                             shift_by(pair.target.unmasked_centre() - start(pair.source.unmasked_centre())) * start};
  for (const Candidate& candidate : best_of(level, poses, kept_shifts, reach / least_gaps_per_reach))
    likely.push_back(candidate.pose);
  return likely;
}

/// Tries shifts, and rotations of up to `radians`, around a start. Returns the few that score best.
std::vector<Candidate> search(const ImagePair& pair, int step, const Affine& start, double radians) {
  // Very many poses are tried, so each gets few points and steps: enough to tell which deserve more.
  constexpr int points = 2000, bins = 16;
  constexpr BfgsSettings briefly{.model = Model::rigid, .iterations = 12, .tolerance_voxels = 0.1};
  constexpr size_t tried_poses = 40, tried_in_wide_search = 128, kept_poses = 6;
  constexpr double rotation_step_degrees = 25;  // BFGS finds its way from between two of them.
  const MetricLevel level(pair, step, points, bins);
  std::vector<Affine> poses;
  for (const Affine& shifted : likely_shifts(pair, level, start)) {
    for (const Vec3& rotation :
         ball_of(radians, std::min(twinvox::radians(rotation_step_degrees), 0.99 * radians), true))
      poses.push_back(shifted * about(pair.source.centre(), rotation_from_vector(rotation)));
  }
  std::vector<Candidate> candidates =
      best_of(level, poses, radians > pi / 3 ? tried_in_wide_search : tried_poses, 2 * level.voxel_mm());
  candidates.push_back({.pose = start, .is_given = true});
  bfgs(level, candidates, briefly);
  /// Keeps the `most` candidates with the best score, the best first, that lie at least `apart_mm` from each other.
  /// A guess must beat the user's start clearly, so that a symmetric object stays as it lies.
  keep_best(level, candidates, kept_poses, level.voxel_mm());
  return candidates;
}

/// The smaller image is about so many voxels across at the coarsest level, which still shows its shape.
constexpr double coarsest_voxels = 20;
/// Finer levels take more points, and more points fill more bins.
constexpr int64_t coarsest_points = 10000, middle_points = 40000, fewest_last_points = 20000, most_last_points = 300000;
constexpr int coarsest_bins = 24, middle_bins = 32;
constexpr int64_t points_for_most_bins = 100000;
/// In voxels of their levels. Only the last decides the result; the others need only come within reach of the next.
constexpr double rigid_start_tolerance = 0.05, middle_tolerance = 0.01, last_tolerance = 5e-4;
constexpr int most_middle_iterations = 40;

/// From the coarsest step, by halves, to voxels twice the finest.
std::vector<int> steps_for(const ImagePair& pair) {
  const double size = std::min(pair.source.statistics().size_mm, pair.target.statistics().size_mm);
  const int coarsest = std::max<int>(0, std::lround(2 * std::log2(size / coarsest_voxels / pair.source.voxel_mm(0))));
  std::vector<int> steps{coarsest};
  for (int step = coarsest / 2 * 2 - 2; step > 0; step -= 2) steps.push_back(step);
  return steps;
}

/// Optimises at one resolution, and drops the candidates that fall behind.
void refine(const MetricLevel& level, std::vector<Candidate>& candidates, const Settings& settings, bool is_coarsest) {
  if (is_coarsest && settings.model == Model::affine)
    bfgs(level, candidates, {Model::rigid, settings.iterations, rigid_start_tolerance});
  const BfgsSettings stopping{settings.model, std::min(settings.iterations, most_middle_iterations), middle_tolerance};
  bfgs(level, candidates, stopping);
  constexpr size_t coarsest_rivals = 3;  // That level ranks them too roughly to keep only one.
  constexpr double least_score_share = 0.8;
  keep_best(level, candidates, is_coarsest ? coarsest_rivals : 1, level.voxel_mm());
  const double best = candidates.front().evaluation.score;
  std::erase_if(candidates, [&](const Candidate& rival) { return rival.evaluation.score < least_score_share * best; });
  for (Candidate& candidate : candidates) measure_hessian(level, candidate, settings.model);
  bfgs(level, candidates, stopping);
}

Candidate best_pose(const ImagePair& pair, const Affine& start, const Settings& settings) {
  const std::vector<int> steps = steps_for(pair);
  std::vector<Candidate> candidates{{.pose = start, .is_given = true}};
  // Coarse levels show too little of a thin slab to rank poses, so the start is refined to the end whatever its rank.
  std::vector<Candidate> refined_start;
  if (settings.search_degrees > 0)
    refined_start = std::exchange(candidates, search(pair, steps.front(), start, radians(settings.search_degrees)));
  // A little blur keeps the noise in the two images from making false maxima. Across contrasts it would shift edges.
  constexpr double same_contrast_share = 0.95;  // Of the variance, that a straight line explains.
  constexpr double same_pose_voxels = 0.25;
  int last_step = 0;
  for (size_t n = 0; n < steps.size(); ++n) {
    const MetricLevel level(pair, steps[n], n == 0 || settings.is_rough ? coarsest_points : middle_points,
                            n == 0 || settings.is_rough ? coarsest_bins : middle_bins);
    refine(level, candidates, settings, n == 0);
    if (!refined_start.empty()) refine(level, refined_start, settings, n == 0);
    std::erase_if(refined_start, [&](const Candidate& given) {
      return level.distance(given.pose, candidates.front().pose) < same_pose_voxels * level.voxel_mm();
    });
    const bool contrasts_differ = settings.metric == Metric::mutual_information &&
                                  level.linear_share(candidates.front().pose) < same_contrast_share;
    last_step = contrasts_differ ? Pyramid::relative_step : std::min(1, steps.front());
  }
  if (settings.is_rough && refined_start.empty()) return candidates.front();
  if (settings.is_rough) last_step = steps.back();
  const int64_t points = settings.is_rough ? middle_points
                                           : std::clamp<int64_t>(pair.source.level(0).grid.samples(),
                                                                 fewest_last_points, most_last_points);
  const MetricLevel level(pair, last_step, points, points < points_for_most_bins ? middle_bins : max_bins);
  if (!refined_start.empty()) {
    const std::vector<Evaluation> both =
        level.evaluate(std::array{candidates.front().pose, refined_start.front().pose}, std::nullopt);
    if (both[1].score > both[0].score / 2) candidates.push_back(refined_start.front());
  }
  bfgs(level, candidates, {settings.model, settings.iterations, settings.is_rough ? middle_tolerance : last_tolerance});
  keep_best(level, candidates, 1, 0);
  return candidates.front();
}

}  // namespace

Fit register_pair(Pyramid& fixed, Pyramid& moving, const Affine& start, const Settings& settings, Backend& backend,
                  const Limits& limits, Monitor& monitor) {
  // The points come from the smaller field of view, so that few are wasted outside the other.
  constexpr double clearly_smaller_ratio = 0.8;
  const bool is_swapped = moving.statistics().cubic_mm <
                          clearly_smaller_ratio * std::abs(determinant(start.matrix)) * fixed.statistics().cubic_mm;
  const ImagePair pair{
      is_swapped ? moving : fixed, is_swapped ? fixed : moving, settings.metric, backend, limits, monitor};
  const Candidate best = best_pose(pair, is_swapped ? inverse(start) : start, settings);
  if (best.evaluation.similarity.points < fewest_points || is_singular(best.pose.matrix)) {
    throw InputError(
        "{} and {} have no overlap to register, within their masks if they have any. Check the masks, or give "
        "--initial a transform or the word 'centres'",
        fixed.name(), moving.name());
  }
  return {is_swapped ? inverse(best.pose) : best.pose, best.evaluation.similarity.information, best.evaluation.overlap,
          best.has_converged};
}

}  // namespace twinvox::registration

#include "registration/linear/search.h"

#include <algorithm>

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

}  // namespace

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
  keep_best(level, candidates, kept_poses, level.voxel_mm());
  return candidates;
}

}  // namespace twinvox::registration

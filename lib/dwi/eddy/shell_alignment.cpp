#include "dwi/eddy/shell_alignment.h"

#include <numeric>
#include <optional>

#include "core/parallel.h"
#include "dwi/eddy/local_correlation.h"

namespace twinvox {
namespace {

/// The weighted mean of several estimates of one step. They share their images, so its variance is no smaller than
/// theirs, and grows with their disagreement: a match that has gone astray seldom does so twice alike.
Match consensus(std::span<const Match> matches, double radius) {
  const auto squared_mm = [&](int k) { return k < 3 ? 1 : std::pow(radius / radius_per_lever, 2); };
  constexpr double least_error_mm = 0.1;  // In a human head. No match may take all the weight.
  std::vector<double> weights;
  for (const Match& match : matches) {
    double variance = std::pow(least_error_mm * radius / human_radius_mm, 2);
    for (int k = 0; k < 6; ++k) variance += match.variance[k] * squared_mm(k) / 6;
    weights.push_back(1 / variance);
  }
  const double total = std::reduce(weights.begin(), weights.end());
  Match mean;
  for (size_t n = 0; n < matches.size(); ++n) {
    mean.shift += weights[n] / total * matches[n].shift;
    for (int k = 0; k < 6; ++k) mean.step[k] += weights[n] / total * matches[n].step[k];
  }
  for (size_t n = 0; n < matches.size(); ++n) {
    double apart = 0;
    for (int k = 0; k < 6; ++k) apart += std::pow(matches[n].step[k] - mean.step[k], 2) * squared_mm(k) / 6;
    for (int k = 0; k < 6; ++k)
      mean.variance[k] += weights[n] / total * (matches[n].variance[k] + apart / squared_mm(k));
  }
  return mean;
}

/// For each weighted shell: against the unweighted mean, and against the lowest weighted shell.
std::vector<std::array<Match, 2>> match_shells(const Level& level, std::span<const float> means, int axis) {
  const int64_t voxels = level.grid().voxels(), weighted_shells = std::ssize(means) / voxels - 1;
  constexpr int64_t shells_at_once = 3;  // Each takes several volumes of memory.
  std::vector<std::vector<float>> prepared(weighted_shells + 1);
  std::array<std::vector<MatchedBlock>, 2> blocks;
  std::vector<std::array<Match, 2>> matches(weighted_shells);
  for (const Range batch : split({0, weighted_shells + 1}, shells_at_once)) {
    parallel_for(batch.size() + (batch.begin == 0 ? 2 : 0), [&](int64_t task) {
      const int64_t shell = batch.begin + task, region = task - batch.size();
      if (region < 0) prepared[shell] = for_matching(level, means.subspan(shell * voxels, voxels));
      if (region >= 0) blocks[region] = blocks_of(level, region == 0 ? Region::interior : Region::whole);
    });
    std::vector<Match> found(4 * batch.size());  // For each shell, both regions against each of the two.
    parallel_for(std::ssize(found), [&](int64_t task) {
      const int64_t shell = batch.begin + task / 4, fixed = task / 2 % 2;
      if (fixed < shell) found[task] = match_blocks(level, blocks[task % 2], prepared[fixed], prepared[shell], axis);
    });
    for (int64_t shell = std::max<int64_t>(batch.begin, 1); shell < batch.end; ++shell) {
      for (const int64_t fixed : {0, 1})
        matches[shell - 1][fixed] =
            consensus(std::span(found).subspan(4 * (shell - batch.begin) + 2 * fixed, 2), level.radius());
      if (shell > 1) prepared[shell] = std::vector<float>();
    }
  }
  return matches;
}

/// Why a shell may lie elsewhere than the order in time has put it.
struct Causes {
  bool jump = false;                ///< The head may have moved just as the shell began.
  std::optional<int> shifted_axis;  ///< A field that the whole shell shares may shift it along this.
};

Causes causes_for(const EddyProblem& problem, int64_t shell) {
  // A head does not jump back and forth with the shells, so three changes between them rule it out.
  int changes = 0;
  for (int64_t n = 1; n < problem.volumes(); ++n)
    changes += (problem.merged_shell_of[n] == shell) != (problem.merged_shell_of[n - 1] == shell) ? 1 : 0;
  // With both polarities such a field has been told from movement already.
  const Shell& weighted = problem.merged_shells[std::max<int64_t>(shell, 1)];
  return {changes < 3,
          problem.shows_field(weighted) ? std::nullopt : std::optional(problem.scans[weighted.volumes.front()].axis)};
}

/// A compromise between what the images say and what the order in time does. `temporal_variance` may be null.
RigidParameters posterior_step(const Match& seen, const RigidParameters& in_time,
                               const RigidParameters* temporal_variance, double radius, Causes causes) {
  if (temporal_variance == nullptr) return seen.step;
  RigidParameters step = in_time;
  for (int k = 0; k < 6; ++k) {
    // Contrasts that differ bias the registration of the whole head alike, which its parts cannot show: usually by
    // 0.06 mm in a human head, and in some measured series by more.
    constexpr double usual_bias_radii = 1.0 / 1200, large_bias_radii = 1.0 / 500;
    const double size = k < 3 ? radius : radius_per_lever, bias = usual_bias_radii * size,
                 large_bias = large_bias_radii * size;
    const double image_variance = seen.variance[k] + bias * bias;
    // Heads jump, so the order in time is less sure than the Hessian at its best fit says.
    constexpr double temporal_inflation = 1.5;
    const double both =
        image_variance + temporal_inflation * (*temporal_variance)[k] + (k == causes.shifted_axis ? bias * bias : 0);
    // Beyond what both explain, only the images can tell.
    const double disagreement = seen.step[k] - in_time[k];
    const double deviations = k == causes.shifted_axis ? 2 : 3;
    const double explained = deviations * deviations * (both + large_bias * large_bias);
    const bool has_cause = causes.jump || k == causes.shifted_axis;
    const double unexplained = has_cause ? std::max(0.0, disagreement * disagreement - explained) : 0;
    step[k] += (1 - image_variance / (both + unexplained)) * disagreement;
  }
  return step;
}

}  // namespace

std::vector<ShellOffset> align_shells(const EddyProblem& problem, const Level& level, std::span<const float> means,
                                      std::span<const RigidParameters> temporal_variances,
                                      std::vector<VolumeParameters>& parameters) {
  const EddySettings& settings = problem.settings;
  const int64_t weighted_shells = std::ssize(problem.merged_shells) - 1;
  if (weighted_shells == 0 || problem.merged_shells[0].is_weighted() || settings.registered != Registered::all)
    return {};
  const int axis = problem.scans[problem.merged_shells[1].volumes.front()].axis;

  const std::vector<std::array<Match, 2>> matches = match_shells(level, means, axis);

  const auto posterior = [&](const Match& seen, const RigidParameters& in_time, int64_t shell) {
    if (settings.align_by_time_only) return in_time;
    return posterior_step(seen, in_time, temporal_variances.empty() ? nullptr : &temporal_variances[shell],
                          level.radius(), causes_for(problem, shell));
  };
  std::vector<ShellOffset> offsets;
  std::vector<RigidParameters> from_lowest;
  std::vector<Match> of_lowest;  // Where the lowest shell lies, by each shell's own match with the unweighted mean.
  RigidParameters in_time{};     // Where the lowest shell lies if the weighted volumes as a whole are in place.
  const double weighted = problem.volumes() - std::ssize(problem.merged_shells[0].volumes);
  for (int64_t shell = 0; shell < weighted_shells; ++shell) {
    const auto& [direct, relative] = matches[shell];
    offsets.push_back({.b = problem.merged_shells[shell + 1].b,
                       .direct = direct.step,
                       .from_lowest = relative.step,
                       .deduced = to_step(pose_from_step(relative.step) * pose_from_step(matches[0][0].step)),
                       .direct_shift = direct.shift,
                       .shift_from_lowest = relative.shift,
                       .deduced_shift = relative.shift + matches[0][0].shift});
    // Both shells' matches with the unweighted mean say the same by another way.
    Match by_unweighted = direct;
    for (int k = 0; k < 6; ++k) {
      by_unweighted.step[k] -= matches[0][0].step[k];
      by_unweighted.variance[k] += matches[0][0].variance[k];
    }
    from_lowest.push_back(posterior(consensus(std::array{relative, by_unweighted}, level.radius()), {}, shell + 1));
    Match& implied = of_lowest.emplace_back(direct);
    for (int k = 0; k < 6; ++k) {
      in_time[k] -= from_lowest[shell][k] * problem.merged_shells[shell + 1].volumes.size() / weighted;
      implied.step[k] -= from_lowest[shell][k];
    }
  }

  const Pose lowest = pose_from_step(posterior(consensus(of_lowest, level.radius()), in_time, 0));
  for (int64_t shell = 0; shell < weighted_shells; ++shell) {
    ShellOffset& offset = offsets[shell];
    const RigidParameters whole = to_step(pose_from_step(from_lowest[shell]) * lowest);
    if (settings.align_shells) {
      offset.applied = whole;
    } else if (settings.separate_offset) {
      offset.applied[axis] = whole[axis];
    }
    for (const int64_t n : problem.merged_shells[shell + 1].volumes) {
      parameters[n].pose = parameters[n].pose * pose_from_step(offset.applied);
    }
  }
  return offsets;
}

}  // namespace twinvox

#include "dwi/shell_alignment.h"

#include "core/parallel.h"
#include "dwi/images.h"
#include "dwi/mutual_information.h"

namespace twinvox {
namespace {

/// A compromise between what the images say and what the order in time does. `temporal_variance` may be null.
Six compromise(const Match& seen, const Six& in_time, const Six* temporal_variance, double radius, int axis) {
  if (temporal_variance == nullptr) return seen.step;
  Six step = in_time;
  for (int k = 0; k < 6; ++k) {
    // Contrasts that differ bias the registration of the whole head alike, which its parts cannot show.
    const double bias = k < 3 ? radius / 500 : 1.5 / 500;
    const double image_variance = seen.variance[k] + bias * bias;
    // A field that a whole shell shares shifts it along the phase-encoding axis, though the head lies still.
    const double both = image_variance + (*temporal_variance)[k] + (k == axis ? bias * bias : 0);
    // Beyond what both explain, something happened between the volumes, and only the images can tell.
    const double disagreement = seen.step[k] - in_time[k];
    const double unexplained = std::max(0.0, disagreement * disagreement - (k == axis ? 4 : 9) * both);
    step[k] += (1 - image_variance / (both + unexplained)) * disagreement;
  }
  return step;
}

}  // namespace

std::vector<ShellOffset> align_shells(const Study& study, const Level& level, std::span<const float> means,
                                      std::span<const Six> temporal_variances, std::vector<Placement>& placements) {
  const EddySettings& settings = study.settings;
  const int64_t pools = std::ssize(study.pools) - 1, voxels = level.lattice().voxels();
  if (pools == 0 || study.pools[0].is_weighted() || settings.registered != Registered::all) return {};
  const int axis = study.scans[study.pools[1].volumes.front()].axis;

  // For each pool: against the unweighted mean and against the lowest pool, rigidly and along the axis.
  std::vector<std::array<Match, 4>> matches(pools);
  std::vector<std::vector<float>> binned(2);
  parallel_for(2, [&](int64_t pool) { binned[pool] = in_bins(level, means.subspan(pool * voxels, voxels)); });
  for (int64_t pool = 1; pool <= pools; ++pool) {  // One at a time, since each takes several volumes of memory.
    const std::vector<float> moving =
        with_gradient(pool == 1 ? binned[1] : in_bins(level, means.subspan(pool * voxels, voxels)), level.lattice());
    parallel_for(4, [&](int64_t task) {
      if (pool == task % 2) return;
      matches[pool - 1][task] =
          match_by_mutual_information(level, binned[task % 2], moving, task < 2 ? std::nullopt : std::optional(axis));
    });
  }

  const auto believed = [&](const Match& seen, const Six& in_time, int64_t pool) {
    if (settings.align_by_time_only) return in_time;
    return compromise(seen, in_time, temporal_variances.empty() ? nullptr : &temporal_variances[pool], level.radius(),
                      axis);
  };
  std::vector<ShellOffset> offsets;
  std::vector<Six> from_lowest;
  Six in_time{};  // Where the lowest pool lies if the weighted volumes as a whole are in place.
  const double weighted = study.volumes() - std::ssize(study.pools[0].volumes);
  for (int64_t pool = 0; pool < pools; ++pool) {
    const std::array<Match, 4>& match = matches[pool];
    offsets.push_back({.b = study.pools[pool + 1].b,
                       .direct = match[0].step,
                       .from_lowest = match[1].step,
                       .deduced = to_step(pose_from_step(match[1].step) * pose_from_step(matches[0][0].step)),
                       .direct_shift = match[2].step[axis],
                       .shift_from_lowest = match[3].step[axis],
                       .deduced_shift = match[3].step[axis] + matches[0][2].step[axis]});
    from_lowest.push_back(believed(match[1], {}, pool + 1));
    for (int k = 0; k < 6; ++k) in_time[k] -= from_lowest[pool][k] * study.pools[pool + 1].volumes.size() / weighted;
  }

  const Pose lowest = pose_from_step(believed(matches[0][0], in_time, 0));
  for (int64_t pool = 0; pool < pools; ++pool) {
    ShellOffset& offset = offsets[pool];
    const Six whole = to_step(pose_from_step(from_lowest[pool]) * lowest);
    if (settings.align_shells) {
      offset.applied = whole;
    } else if (settings.separate_offset) {
      offset.applied[axis] = whole[axis];
    }
    for (const int64_t n : study.pools[pool + 1].volumes) {
      placements[n].pose = placements[n].pose * pose_from_step(offset.applied);
    }
  }
  return offsets;
}

}  // namespace twinvox

#include "dwi/shell_alignment.h"

#include <optional>

#include "core/parallel.h"
#include "dwi/local_correlation.h"

namespace twinvox {
namespace {

/// A compromise between what the images say and what the order in time does. `temporal_variance` may be null.
/// Along `shifted_axis` a field that the whole shell shares may shift it, though the head lies still.
Six compromise(const Match& seen, const Six& in_time, const Six* temporal_variance, double radius,
               std::optional<int> shifted_axis) {
  if (temporal_variance == nullptr) return seen.step;
  Six step = in_time;
  for (int k = 0; k < 6; ++k) {
    // Contrasts that differ bias the registration of the whole head alike, which its parts cannot show: by about
    // 0.1 mm in a human head, and in measured series by up to four times that.
    const double bias = (k < 3 ? radius : 1.5) / 700;
    const double image_variance = seen.variance[k] + bias * bias;
    const double both = image_variance + (*temporal_variance)[k] + (k == shifted_axis ? bias * bias : 0);
    // Beyond what both explain, something happened between the volumes, and only the images can tell.
    const double disagreement = seen.step[k] - in_time[k];
    const double explained = (k == shifted_axis ? 4 : 9) * (both + bias * bias);
    const double unexplained = std::max(0.0, disagreement * disagreement - explained);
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

  // For each pool: against the unweighted mean, and against the lowest pool.
  std::vector<std::array<BlockMatcher::Matches, 2>> matches(pools);
  std::array<std::vector<float>, 2> lowest_two;
  std::array<std::optional<BlockMatcher>, 2> matchers;
  parallel_for(2, [&](int64_t pool) {
    lowest_two[pool] = for_matching(level, means.subspan(pool * voxels, voxels));
    if (pool < pools) matchers[pool].emplace(level, lowest_two[pool]);
  });
  for (int64_t pool = 1; pool <= pools; ++pool) {  // One at a time, since each takes several volumes of memory.
    const std::vector<float> moving =
        pool == 1 ? std::move(lowest_two[1]) : for_matching(level, means.subspan(pool * voxels, voxels));
    parallel_for(std::min<int64_t>(pool, 2),
                 [&](int64_t fixed) { matches[pool - 1][fixed] = matchers[fixed].value().match(moving, axis); });
  }

  const auto believed = [&](const Match& seen, const Six& in_time, int64_t pool) {
    if (settings.align_by_time_only) return in_time;
    // With both polarities such a field has been told from movement already.
    const bool may_shift = !study.shows_field(study.pools[std::max<int64_t>(pool, 1)]);
    return compromise(seen, in_time, temporal_variances.empty() ? nullptr : &temporal_variances[pool], level.radius(),
                      may_shift ? std::optional(axis) : std::nullopt);
  };
  std::vector<ShellOffset> offsets;
  std::vector<Six> from_lowest;
  Six in_time{};  // Where the lowest pool lies if the weighted volumes as a whole are in place.
  const double weighted = study.volumes() - std::ssize(study.pools[0].volumes);
  for (int64_t pool = 0; pool < pools; ++pool) {
    const auto& [direct, relative] = matches[pool];
    offsets.push_back(
        {.b = study.pools[pool + 1].b,
         .direct = direct.rigid.step,
         .from_lowest = relative.rigid.step,
         .deduced = to_step(pose_from_step(relative.rigid.step) * pose_from_step(matches[0][0].rigid.step)),
         .direct_shift = direct.shift,
         .shift_from_lowest = relative.shift,
         .deduced_shift = relative.shift + matches[0][0].shift});
    from_lowest.push_back(believed(relative.rigid, {}, pool + 1));
    for (int k = 0; k < 6; ++k) in_time[k] -= from_lowest[pool][k] * study.pools[pool + 1].volumes.size() / weighted;
  }

  const Pose lowest = pose_from_step(believed(matches[0][0].rigid, in_time, 0));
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

#include "dwi/eddy/outliers.h"

#include "core/quantile.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

/// Scanners and predictions are no steadier than this share of the signal, however many voxels are averaged.
constexpr double least_spread = 0.01;

/// A slice, or a group of slices, of one volume.
struct Unit {
  int64_t volume = 0;
  const std::vector<int64_t>* slices = nullptr;
  double voxels = 0, signal = 0, mean = 0, rms = 0;
  bool is_outermost = false;
};

std::vector<Unit> tested_units(const EddyProblem& problem, const SliceSums& sums, std::span<const int64_t> mask_voxels,
                               const std::vector<int64_t>& volumes, const SliceGroups& groups) {
  const auto fewest = static_cast<double>(problem.settings.outliers.fewest_voxels);
  std::vector<Unit> units;
  for (const int64_t n : volumes) {
    for (const std::vector<int64_t>& slices : groups) {
      Unit unit{n, &slices};
      unit.is_outermost = slices.size() == 1 && (slices.front() == 0 || slices.front() + 1 == sums.slices);
      double in_mask = 0;
      for (const int64_t slice : slices) {
        in_mask += mask_voxels[slice];
        unit.voxels += sums.sum(n, slice, Extra::one);
        unit.signal += sums.sum(n, slice, Extra::one, Extra::prediction);
        unit.mean += sums.sum(n, slice, Extra::residual);
        unit.rms += sums.sum(n, slice, Extra::residual, Extra::residual);
      }
      // A slice of the mask is still tested when movement has taken much of the brain out of it.
      constexpr double most_shrinkage = 10;
      if (unit.voxels < std::max(1.0, in_mask >= fewest ? fewest / most_shrinkage : fewest)) continue;
      unit.signal /= unit.voxels;
      unit.mean /= unit.voxels;
      unit.rms = std::sqrt(unit.rms / unit.voxels);
      units.push_back(unit);
    }
  }
  return units;
}

/// Standard scores by the median and the median deviation, which outliers cannot inflate.
std::vector<double> standard_scores(const std::vector<Unit>& units, double Unit::* measure, bool scale_by_size) {
  auto values = transformed<double>(units, measure);
  const double centre = median(values);
  const auto weight = [&](size_t k) { return scale_by_size ? std::sqrt(units[k].voxels) : 1; };
  for (size_t k = 0; k < units.size(); ++k) values[k] = (values[k] - centre) * weight(k);
  const double spread = robust_spread(values);
  for (size_t k = 0; k < units.size(); ++k) {
    constexpr double outermost_ratio = 1.5;  // Such a slice is predicted from one side only.
    const double deviation =
        (units[k].is_outermost ? outermost_ratio : 1) * std::hypot(spread, least_spread * units[k].signal * weight(k));
    values[k] = deviation > 0 ? values[k] / deviation : 0;
  }
  return values;
}

bool was_tested(const SliceScore& score) { return score.noise > 0; }

void record(const std::vector<Unit>& units, const OutlierSettings& settings, int64_t slices,
            std::vector<SliceScore>& scores) {
  const std::vector<double> means = standard_scores(units, &Unit::mean, settings.scale_by_size);
  const std::vector<double> squares = standard_scores(units, &Unit::rms, settings.scale_by_size);
  const auto noise = static_cast<float>(median(transformed<double>(units, &Unit::rms)));
  for (size_t k = 0; k < units.size(); ++k) {
    SliceScore found{static_cast<float>(means[k]), static_cast<float>(squares[k]), noise};
    found.is_outlier = found.severity(settings) > settings.threshold ? 1 : 0;
    for (const int64_t slice : *units[k].slices) {
      // A slice that is tested alone and with its group keeps the worse score.
      SliceScore& score = scores[units[k].volume * slices + slice];
      if (!was_tested(score) || found.severity(settings) > score.severity(settings)) score = found;
    }
  }
}

/// Unweighted volumes are too few to show their own spread, and differ by their gain, by a low b-value and by pulsing
/// fluid. So only a gross loss counts, and only beyond what most of the volume's slices share.
void record_unweighted(const std::vector<Unit>& units, const OutlierSettings& settings, int64_t slices,
                       std::vector<SliceScore>& scores) {
  constexpr double unweighted_spread = 0.05, shared_quantile = 0.25;  // Of the share of the signal that is lost.
  const auto loss_of = [&](const Unit& unit) {
    // A slice that is too bright in another volume raises the prediction above that of its neighbours.
    constexpr int64_t nearby_slices = 3;
    constexpr double brightest_ratio = 1.15;
    std::vector<double> nearby;
    for (const Unit& other : units) {
      if (std::abs(other.slices->front() - unit.slices->front()) <= nearby_slices) nearby.push_back(other.signal);
    }
    const double expected = std::min(unit.signal, brightest_ratio * median(nearby));
    return expected > 0 ? std::max(1 - (unit.signal + unit.mean) / expected, 0.0) : 0;
  };
  auto losses = transformed<double>(units, loss_of);
  const double shared = units.empty() ? 0 : quantile_of(losses, shared_quantile);
  const auto noise = static_cast<float>(median(transformed<double>(units, &Unit::rms)));
  for (const Unit& unit : units) {
    if (unit.voxels < settings.fewest_voxels) continue;
    SliceScore& score = scores[unit.volume * slices + unit.slices->front()];
    score = {static_cast<float>(std::min(shared - loss_of(unit), 0.0) / unweighted_spread), 0, noise};
    score.is_outlier = score.severity(settings) > settings.threshold ? 1 : 0;
  }
}

/// Whether the slices that lie `period` apart nearly always lose their signal together, as one excitation's do.
bool fail_together(std::span<const SliceScore> scores, int64_t slices, int64_t period) {
  constexpr int fewest_unanimous = 3, unanimous_per_split = 4;  // Or it may be chance.
  int unanimous = 0, split = 0;
  for (int64_t volume = 0; volume < std::ssize(scores); volume += slices) {
    for (int64_t first = 0; first < period; ++first) {
      int tested = 0, outliers = 0;
      for (int64_t slice = first; slice < slices; slice += period) {
        tested += was_tested(scores[volume + slice]) ? 1 : 0;
        outliers += scores[volume + slice].is_outlier;
      }
      if (tested > 1 && outliers > 0) ++(outliers == tested ? unanimous : split);
    }
  }
  return unanimous >= fewest_unanimous && unanimous >= unanimous_per_split * split;
}

/// The given groups; or, if none were given, those that the outliers reveal.
SliceGroups excitations_of(const EddyProblem& problem, std::span<const SliceScore> scores, int64_t slices) {
  constexpr int64_t largest_factor = 8;  // Of multiband, in common use.
  for (int64_t factor = largest_factor; factor > 1 && std::ssize(problem.slice_groups) == slices; --factor) {
    if (slices % factor != 0 || !fail_together(scores, slices, slices / factor)) continue;
    SliceGroups groups(slices / factor);
    for (int64_t slice = 0; slice < slices; ++slice) groups[slice % groups.size()].push_back(slice);
    return groups;
  }
  return problem.slice_groups;
}

/// Movement can leave a slice of the mask with nothing to compare. It takes the verdict on its excitation.
void score_untested(const EddyProblem& problem, std::span<const int64_t> mask_voxels, std::vector<SliceScore>& scores) {
  const int64_t slices = std::ssize(mask_voxels);
  for (const std::vector<int64_t>& group : excitations_of(problem, scores, slices)) {
    for (int64_t volume = 0; volume < std::ssize(scores); volume += slices) {
      const auto lost_signal = [&](int64_t slice) { return scores[volume + slice].is_outlier != 0; };
      const auto flagged = std::ranges::find_if(group, lost_signal);
      if (flagged == group.end()) continue;
      for (const int64_t slice : group) {
        if (was_tested(scores[volume + slice]) || mask_voxels[slice] < problem.settings.outliers.fewest_voxels)
          continue;
        scores[volume + slice] = scores[volume + *flagged];
      }
    }
  }
}

}  // namespace

std::vector<SliceScore> score_slices(const EddyProblem& problem, const SliceSums& sums,
                                     std::span<const int64_t> mask_voxels) {
  const OutlierSettings& settings = problem.settings.outliers;
  std::vector<std::vector<int64_t>> populations;
  for (const Shell& shell : problem.merged_shells) {
    if (!shell.is_weighted() || !problem.is_registered(shell.volumes.front())) continue;
    if (populations.empty() || !settings.pool_shells) populations.emplace_back();
    populations.back().insert(populations.back().end(), shell.volumes.begin(), shell.volumes.end());
  }
  const SliceGroups single_slices = or_single_slices({}, sums.slices);

  std::vector<SliceScore> scores(problem.volumes() * sums.slices);
  for (const std::vector<int64_t>& volumes : populations) {
    const auto test = [&](const SliceGroups& groups) {
      record(tested_units(problem, sums, mask_voxels, volumes, groups), settings, sums.slices, scores);
    };
    if (settings.unit != OutlierUnit::group) test(single_slices);
    if (settings.unit != OutlierUnit::slice) test(problem.slice_groups);
  }
  if (const Shell& first = problem.merged_shells.front();
      !first.is_weighted() && first.volumes.size() > 1 && problem.is_registered(first.volumes.front())) {
    for (const int64_t n : first.volumes)
      record_unweighted(tested_units(problem, sums, mask_voxels, {n}, single_slices), settings, sums.slices, scores);
  }
  score_untested(problem, mask_voxels, scores);
  return scores;
}

}  // namespace twinvox

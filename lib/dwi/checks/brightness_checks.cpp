#include "dwi/checks/image_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/parallel.h"
#include "core/text.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

std::vector<double> slice_totals(std::span<const float> volume, Int3 size) {
  const int64_t voxels = std::ssize(volume) / size.z;
  std::vector<double> totals(size.z);
  for (int64_t z = 0; z < size.z; ++z) totals[z] = total_of(volume.subspan(z * voxels, voxels));
  return totals;
}

bool has_bright_slice(std::span<const float> volume, Int3 size) {
  // Twice as bright as every other, which no dark slices around it could explain.
  std::vector<double> sorted = slice_totals(volume, size);
  std::ranges::sort(sorted, std::greater());
  return sorted[1] > 0 && sorted[0] > 2 * sorted[1];
}

/// If a weighted shell falls into two tight groups of brightness, the smaller one. Fibres spread it evenly instead.
std::vector<int64_t> split_off_volumes(const Shell& shell, std::span<const double> means) {
  constexpr int64_t fewest_volumes = 4, most_parts = 5;  // A smaller group than either allows may be chance.
  constexpr double least_gap_ratio = 1.15;
  std::vector<int64_t> order = shell.volumes;
  std::ranges::sort(order, {}, [&](int64_t n) { return std::pair(means[n], n); });
  const int64_t count = std::ssize(order), least = std::max(fewest_volumes, count / most_parts);
  for (int64_t cut = least; shell.is_weighted() && cut + least <= count; ++cut) {
    const auto at = [&](int64_t rank) { return means[order[rank]]; };
    const double widest = std::max(at(cut - 1) - at(cut / 4), at(count - 1 - (count - cut) / 4) - at(cut));
    if (at(cut) <= least_gap_ratio * at(cut - 1) || at(cut) - at(cut - 1) < 2 * widest) continue;
    2 * cut <= count ? order.erase(order.begin() + cut, order.end()) : order.erase(order.begin(), order.begin() + cut);
    std::ranges::sort(order);
    return order;
  }
  return {};
}

/// Volumes that are far brighter than their shell, and as bright as a lower one; or said to be b=0, and dimmer than a
/// weighted one. Lost signal only dims a volume, so it does not pass for the first kind.
std::vector<int64_t> mislabelled_volumes(const EddyProblem& problem, std::span<const double> means) {
  constexpr double far_ratio = 1.3, alike_ratio = 1.12, far_deviations = 5;  // Of mean brightness.
  constexpr double distinct_b_ratio = 1.5;  // A shell this much higher than another must be dimmer.
  std::vector<double> levels, spreads;
  for (const Shell& shell : problem.shells) {
    auto own = transformed<double>(shell.volumes, [&](int64_t n) { return means[n]; });
    levels.push_back(median(own));
    for (double& value : own) value -= levels.back();
    spreads.push_back(robust_spread(own));
  }
  const auto is_like = [&](double a, double b) { return a < alike_ratio * b && b < alike_ratio * a; };
  const std::vector<int> shell_of = shell_numbers(problem.shells);
  const double brightest = std::ranges::max(means);
  return indices_where(problem.volumes(), [&](int64_t n) {
    const int shell = shell_of[n];
    const auto is_like_own = [&](double level) { return is_like(means[n], level); };
    const auto lower = std::span(levels).first(shell), higher = std::span(levels).subspan(shell + 1);
    if (!problem.scans[n].is_weighted())
      return far_ratio * means[n] < brightest && std::ranges::any_of(higher, is_like_own);
    if (lower.empty()) return false;
    const bool stands_out =
        means[n] > far_ratio * levels[shell] && means[n] - levels[shell] > far_deviations * spreads[shell];
    return (stands_out && std::ranges::any_of(lower, is_like_own)) || means[n] > far_ratio * lower.front() ||
           (levels[shell] > alike_ratio * lower.back() &&
            problem.shells[shell].b > distinct_b_ratio * problem.shells[shell - 1].b);
  });
}

/// Joined runs may have been scaled differently. A low b-value dims a volume too, so only like b-values are compared.
std::optional<std::string> warning_of_gain(const EddyProblem& problem, std::span<const int64_t> sound,
                                           const Level& level) {
  constexpr double same_b = 7, gain_ratio = 1.08;  // In s/mm²; and as the warning says.
  std::vector<double> totals(sound.size());
  parallel_for(std::ssize(sound), [&](int64_t k) { totals[k] = total_of(level.view().volume(sound[k])); });
  for (size_t bright = 0; bright < sound.size(); ++bright) {
    for (size_t dim = 0; dim < sound.size(); ++dim) {
      if (totals[bright] <= gain_ratio * totals[dim] ||
          problem.scans[sound[dim]].b > problem.scans[sound[bright]].b + same_b)
        continue;
      return fmt::format(
          "b=0 volume {} is over 8% brighter than volume {}, which can hide outliers or invent them; if runs were "
          "joined, scale them to the same b=0 mean",
          sound[bright], sound[dim]);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<int64_t> dark_slices(std::span<const float> volume, Int3 size, std::span<const float> reference) {
  // In sound scans of six kinds no slice of a b=0 volume falls below 0.9 of its surroundings. These are all ratios of
  // the sums of two slices.
  constexpr double dip = 0.78, step = 0.6, within_head = 0.3, beyond_reference = 0.83;
  constexpr int64_t reach = 4;  // Slices, within which a sound one is sought.
  const std::vector<double> totals = slice_totals(volume, size), expected = slice_totals(reference, size);
  const auto fullest = [&](int64_t first, int64_t end) {
    return std::max_element(totals.begin() + std::max<int64_t>(first, 0),
                            totals.begin() + std::min<int64_t>(end, size.z)) -
           totals.begin();
  };
  const int64_t peak = fullest(0, size.z);
  const auto dips = [&](int64_t z, int64_t neighbour) {
    return totals[neighbour] > within_head * totals[peak] && totals[z] < dip * totals[neighbour] &&
           (reference.empty() || totals[z] * expected[neighbour] < beyond_reference * totals[neighbour] * expected[z]);
  };
  // Towards its ends a head shrinks as fast, but not where it is still this wide.
  const auto steps_down = [&](int64_t z, int64_t inwards) {
    return totals[inwards] > 2 * within_head * totals[peak] && totals[z] < step * totals[inwards] &&
           (reference.empty() || expected[z] > dip * expected[inwards]);
  };
  return indices_where(size.z, [&](int64_t z) {
    const int64_t below = fullest(z - reach, z + 1), above = fullest(z, z + reach + 1),
                  inwards = z < peak ? z + 1 : z - 1;
    return dips(z, totals[below] < totals[above] ? below : above) || (z != peak && steps_down(z, inwards));
  });
}

std::vector<std::string> brightness_warnings(const EddyProblem& problem, const Level& level) {
  std::vector<double> means(problem.volumes());
  parallel_for(problem.volumes(), [&](int64_t n) {
    const std::span<const float> volume = level.view().volume(n);
    for (const int64_t voxel : level.mask_voxels()) means[n] += volume[voxel];
  });
  std::vector<std::string> warnings;
  const std::vector<int64_t> mislabelled = mislabelled_volumes(problem, means);
  // A usual volume of the lowest weighted shell, if there is one.
  std::vector<int64_t> lowest = problem.shells[std::min<size_t>(1, problem.shells.size() - 1)].volumes;
  std::ranges::sort(lowest, {}, [&](int64_t n) { return std::pair(means[n], n); });
  const int64_t weighted = lowest[lowest.size() / 2];
  std::vector<int64_t> sound, spoiled;
  for (const int64_t n : problem.shells.front().volumes) {
    if (problem.scans[n].is_weighted()) break;
    // A b=0 volume cannot be this much dimmer than the weighted ones, unless it is all but empty.
    if (problem.scans[weighted].is_weighted() && means[n] < 0.5 * means[weighted]) {
      warnings.push_back(
          fmt::format("b=0 volume {} has next to no signal; remove it from the series and its tables", n));
      continue;
    }
    if (has_bright_slice(level.view().volume(n), level.grid().size)) {
      warnings.push_back(fmt::format(
          "a slice of b=0 volume {} is far brighter than the others; remove that volume from the series and its tables",
          n));
      continue;
    }
    const bool is_spoiled =
        !dark_slices(level.view().volume(n), level.grid().size,
                     problem.scans[weighted].is_weighted() ? level.view().volume(weighted) : std::span<const float>())
             .empty();
    if (is_spoiled) spoiled.push_back(n);
    if (!is_spoiled && std::ranges::count(mislabelled, n) == 0) sound.push_back(n);
  }
  if (const std::optional<std::string> gain = warning_of_gain(problem, sound, level)) warnings.push_back(*gain);
  if (warnings.empty() &&
      std::ranges::any_of(mislabelled, [&](int64_t n) { return std::ranges::count(spoiled, n) == 0; })) {
    warnings.push_back(fmt::format(
        "the b-values do not fit the images: the brightness of {} is that of another b-value. Check that the bvals are "
        "this series', and in the order of its volumes",
        numbered_list("volume", mislabelled)));
  }
  for (const Shell& shell : problem.shells) {
    const std::vector<int64_t> apart = warnings.empty() ? split_off_volumes(shell, means) : std::vector<int64_t>();
    if (apart.empty()) continue;
    warnings.push_back(fmt::format(
        "at b={:.0f}, {} differ in brightness from the rest, as if they had other b-values or another gain; check the "
        "bvals, and scale joined runs alike",
        shell.b, numbered_list("volume", apart)));
  }
  if (!spoiled.empty() && (sound.empty() || !problem.settings.outliers.replace)) {
    warnings.push_back(
        fmt::format("some slices of b=0 {} lost signal, which biases every fitted model there; {}",
                    numbered_list("volume", spoiled),
                    sound.empty() ? "add a sound b=0 volume" : "give --repol, or leave it out of the fit"));
  }
  return warnings;
}

}  // namespace twinvox

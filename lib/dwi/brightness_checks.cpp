#include "dwi/brightness_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "core/parallel.h"
#include "core/text.h"
#include "dwi/statistics.h"

namespace twinvox {
namespace {

/// Volumes that are far brighter than their shell, and as bright as a lower one; or said to be b=0, and dimmer than a
/// weighted one. Lost signal only dims a volume, so it does not pass for the first kind.
std::vector<int64_t> mislabelled_volumes(const Study& study, std::span<const double> means) {
  constexpr double far = 1.3, alike = 1.12;
  std::vector<double> levels, spreads;
  for (const Shell& shell : study.shells) {
    std::vector<double> own(shell.volumes.size());
    std::ranges::transform(shell.volumes, own.begin(), [&](int64_t n) { return means[n]; });
    levels.push_back(median(own));
    for (double& value : own) value -= levels.back();
    spreads.push_back(robust_spread(own));
  }
  const auto is_like = [&](double a, double b) { return a < alike * b && b < alike * a; };
  const std::vector<int> shell_of = shell_numbers(study.shells);
  const double brightest = std::ranges::max(means);
  std::vector<int64_t> found;
  for (int64_t n = 0; n < study.volumes(); ++n) {
    const int shell = shell_of[n];
    const auto is_like_own = [&](double level) { return is_like(means[n], level); };
    const auto lower = std::span(levels).first(shell), higher = std::span(levels).subspan(shell + 1);
    bool is_wrong = false;
    if (!study.scans[n].is_weighted()) {
      is_wrong = far * means[n] < brightest && std::ranges::any_of(higher, is_like_own);
    } else if (!lower.empty()) {
      const bool stands_out = means[n] > far * levels[shell] && means[n] - levels[shell] > 5 * spreads[shell];
      is_wrong = (stands_out && std::ranges::any_of(lower, is_like_own)) || means[n] > far * lower.front() ||
                 (levels[shell] > alike * lower.back() && study.shells[shell].b > 1.5 * study.shells[shell - 1].b);
    }
    if (is_wrong) found.push_back(n);
  }
  return found;
}

/// Joined runs may have been scaled differently. A low b-value dims a volume too, so only like b-values are compared.
std::optional<std::string> doubt_of_gain(const Study& study, std::span<const int64_t> sound, const Level& level) {
  constexpr double same_b = 7, step = 1.08;
  std::vector<double> totals(sound.size());
  parallel_for(std::ssize(sound), [&](int64_t k) { totals[k] = total_of(level.view().volume(sound[k])); });
  for (size_t bright = 0; bright < sound.size(); ++bright) {
    for (size_t dim = 0; dim < sound.size(); ++dim) {
      if (totals[bright] <= step * totals[dim] || study.scans[sound[dim]].b > study.scans[sound[bright]].b + same_b)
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

std::vector<int64_t> dark_slices(std::span<const float> volume, Voxel size) {
  // In sound scans of seven kinds no slice of a b=0 volume falls below 0.9 of its surroundings.
  constexpr double dark = 0.78, within_head = 0.3;
  constexpr int64_t reach = 4;
  const int64_t voxels = std::ssize(volume) / size.z;
  std::vector<double> totals(size.z);
  for (int64_t z = 0; z < size.z; ++z) totals[z] = total_of(volume.subspan(z * voxels, voxels));
  const double fullest = std::ranges::max(totals);
  std::vector<int64_t> found;
  for (int64_t z = 0; z < size.z; ++z) {
    const double around = std::min(std::ranges::max(std::span(totals).first(z + 1).last(std::min(z, reach) + 1)),
                                   std::ranges::max(std::span(totals).subspan(z, std::min(size.z - z, reach + 1))));
    if (around > within_head * fullest && totals[z] < dark * around) found.push_back(z);
  }
  return found;
}

std::vector<std::string> doubts_of_brightness(const Study& study, const Level& level) {
  std::vector<double> means(study.volumes());
  parallel_for(study.volumes(), [&](int64_t n) {
    const std::span<const float> volume = level.view().volume(n);
    for (const int64_t voxel : level.mask_voxels()) means[n] += volume[voxel];
  });
  std::vector<std::string> doubts;
  const std::vector<int64_t> mislabelled = mislabelled_volumes(study, means);
  std::vector<int64_t> sound, spoiled;
  for (const int64_t n : study.shells.front().volumes) {
    if (study.scans[n].is_weighted()) break;
    // Slices that are dark in the weighted volumes too belong to the object.
    const auto dark_in = [&](int64_t m) { return dark_slices(level.view().volume(m), level.lattice().size); };
    const std::vector<int64_t> dark = dark_in(n);
    const bool is_spoiled = !dark.empty() && 2 * dark_in(study.shells.back().volumes.back()).size() < dark.size();
    if (is_spoiled) spoiled.push_back(n);
    if (!is_spoiled && std::ranges::count(mislabelled, n) == 0) sound.push_back(n);
  }
  const std::optional<std::string> gain = doubt_of_gain(study, sound, level);
  if (gain) doubts.push_back(*gain);
  if (!gain && std::ranges::any_of(mislabelled, [&](int64_t n) { return std::ranges::count(spoiled, n) == 0; })) {
    doubts.push_back(fmt::format(
        "the b-values do not fit the images: the brightness of {} is that of another b-value. Check that the bvals are "
        "this series', and in the order of its volumes",
        numbered_list("volume", mislabelled)));
  }
  if (!spoiled.empty() && (sound.empty() || !study.settings.outliers.replace)) {
    doubts.push_back(
        fmt::format("some slices of b=0 {} lost signal, which biases every fitted model there; {}",
                    numbered_list("volume", spoiled),
                    sound.empty() ? "add a sound b=0 volume" : "give --repol, or leave it out of the fit"));
  }
  return doubts;
}

}  // namespace twinvox

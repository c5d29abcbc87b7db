#include "dwi/checks/image_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/parallel.h"
#include "core/quantile.h"
#include "core/text.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

/// In scans of six kinds, fat reaches five times the bright end of weighted volumes, and does so in all of them.
/// Nothing reaches three times that of a b=0 volume.
constexpr float suspect_ratio = 6, certain_ratio = 20;
/// How much brighter a wild value is than the same place in the nearest other volumes, or than its own surroundings.
constexpr float over_others = 4, over_surroundings = 8;

/// Just under a half, so that of two volumes the dimmer one is the usual.
constexpr double lower_median = 0.49;
/// The nearest volumes in time have moved least, and three outvote one that is spoiled.
constexpr int compared_volumes = 3;

/// Percentiles of the voxels that are not zero, since a masked image has few of those.
struct Brightness {
  double usual = 0, end = 0;
};

Brightness brightness_of(std::span<const float> volume) {
  constexpr double usual_quantile = 0.9, end_quantile = 0.995;  // In tissue, and below the few wild values.
  constexpr size_t stride_voxels = 16384;  // An odd stride then samples about half as many, in every column.
  const size_t stride = volume.size() / stride_voxels * 2 + 1;
  std::vector<float> values;
  for (size_t at = 0; at < volume.size(); at += stride) {
    if (volume[at] != 0) values.push_back(std::abs(volume[at]));
  }
  return values.empty() ? Brightness{}
                        : Brightness{quantile_of(values, usual_quantile), quantile_of(values, end_quantile)};
}

template <typename Visit>
void each_neighbour(Int3 size, int64_t offset, Int3 reach, Visit visit) {
  const Int3 centre = voxel_at(offset, size);
  const auto around = [&](int axis) {
    return std::views::iota(std::max(centre[axis] - reach[axis], 0),
                            std::min(centre[axis] + reach[axis] + 1, size[axis]));
  };
  for (const int z : around(2)) {
    for (const int y : around(1)) {
      for (const int x : around(0)) visit(offset_of({x, y, z}, size));
    }
  }
}

/// The bright end of a volume's group, raised if the volume is brighter throughout: then it has another gain or
/// b-value, which other checks tell.
float bright_end(std::span<const Brightness> all, int64_t volume, std::span<const int64_t> others) {
  std::vector<double> usual{all[volume].usual}, ends{all[volume].end};
  for (const int64_t n : others) usual.push_back(all[n].usual), ends.push_back(all[n].end);
  const double level = quantile_of(usual, lower_median);
  return static_cast<float>(level > 0 ? quantile_of(ends, lower_median) * std::max(1.0, all[volume].usual / level)
                                      : all[volume].end);
}

/// One volume, and the nearest others of its group.
struct Suspects {
  Int3 size;
  std::span<const float> own;
  std::vector<std::span<const float>> others;
  float bright = 0;

  bool is_suspect(int64_t at) const { return std::abs(own[at]) > suspect_ratio * bright; }

  bool is_wild(int64_t offset) const {
    constexpr Int3 movement_voxels{2, 2, 1};  // How far the same place may lie in another volume.
    const float value = std::abs(own[offset]);
    std::vector<double> elsewhere(others.size()), around;
    for (size_t k = 0; k < others.size(); ++k)
      each_neighbour(size, offset, movement_voxels,
                     [&](int64_t at) { elsewhere[k] = std::max<double>(elsewhere[k], others[k][at]); });
    if (!others.empty() && value > over_others * median(elsewhere)) return true;
    if (!others.empty() && value <= certain_ratio * bright) return false;
    // A small, bright object in a wide field of view lies above the bright end too, but is wider than a few voxels.
    constexpr Int3 surrounding_voxels{4, 4, 0};
    constexpr double surrounding_quantile = 0.75;
    each_neighbour(size, offset, surrounding_voxels, [&](int64_t at) { around.push_back(own[at]); });
    return value > over_surroundings * quantile_of(around, surrounding_quantile);
  }

  float replacement(int64_t offset) const {
    constexpr size_t fewest_for_median = 3;
    std::vector<double> sound;
    each_neighbour(size, offset, {1, 1, 0}, [&](int64_t at) {
      if (!is_suspect(at)) sound.push_back(own[at]);
    });
    for (const std::span<const float> other : others) {
      if (sound.size() < fewest_for_median && std::abs(other[offset]) <= suspect_ratio * bright)
        sound.push_back(other[offset]);
    }
    return static_cast<float>(median(sound));
  }
};

}  // namespace

std::optional<std::string> mend_wild_values(const SeriesSource& series, std::span<const float> samples,
                                            std::span<const int> groups,
                                            const std::function<std::span<float>()>& changeable) {
  const CentredGrid& grid = series.grid();
  const int64_t volumes = std::ssize(groups), voxels = grid.voxels();
  const auto volume = [&](int64_t n) { return samples.subspan(n * voxels, voxels); };
  std::vector<Brightness> brightness(volumes);
  parallel_for(volumes, [&](int64_t n) { brightness[n] = brightness_of(volume(n)); });

  std::vector<std::vector<std::pair<int64_t, float>>> replacements(volumes);  // With their offsets.
  parallel_for(volumes, [&](int64_t n) {
    std::vector<int64_t> others = indices_where(volumes, [&](int64_t m) { return m != n && groups[m] == groups[n]; });
    Suspects suspects{grid.size, volume(n), {}, bright_end(brightness, n, others)};
    int any = 0;
    for (int64_t at = 0; at < voxels; ++at) any |= static_cast<int>(suspects.is_suspect(at));
    if (any == 0 || suspects.bright == 0) return;

    std::ranges::sort(others, {}, [&](int64_t m) { return std::pair(std::abs(m - n), m); });
    for (const int64_t m : others | std::views::take(compared_volumes)) suspects.others.push_back(volume(m));
    for (int64_t at = 0; at < voxels; ++at) {
      if (suspects.is_suspect(at) && suspects.is_wild(at)) replacements[n].emplace_back(at, suspects.replacement(at));
    }
  });
  const std::vector<int64_t> spoiled = indices_where(volumes, [&](int64_t n) { return !replacements[n].empty(); });
  if (spoiled.empty()) return std::nullopt;

  const std::span<float> mended = changeable();
  size_t count = 0;
  float largest = 0;
  for (const int64_t n : spoiled) {
    count += replacements[n].size();
    for (const auto& [at, value] : replacements[n])
      largest = std::max(largest, std::abs(std::exchange(mended[n * voxels + at], value)));
  }
  return fmt::format(
      "{} has {} wild value{} of up to {:g}, in {}; each is replaced by the median of its neighbours. Check the step "
      "that made the series",
      series.name(), count, count == 1 ? "" : "s", largest, numbered_list("volume", spoiled));
}

}  // namespace twinvox

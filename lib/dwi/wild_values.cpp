#include "dwi/wild_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/parallel.h"
#include "core/quantile.h"
#include "core/text.h"
#include "dwi/statistics.h"

namespace twinvox {
namespace {

/// In scans of six kinds, fat and piled-up signal reach five times the bright end. They do so in every volume.
constexpr float suspect_ratio = 6, certain_ratio = 50;
/// How much brighter than its surroundings in the nearest other volumes a suspect value must be.
constexpr float lone_ratio = 4;

/// The 99.5th percentile of the voxels that are not zero: a masked image has few of those.
double bright_end(std::span<const float> volume) {
  const size_t stride = volume.size() / 16384 * 2 + 1;
  std::vector<float> values;
  for (size_t at = 0; at < volume.size(); at += stride) {
    if (volume[at] != 0) values.push_back(std::abs(volume[at]));
  }
  return values.empty() ? 0 : quantile_of(values, 0.995);
}

template <typename Visit>
void each_neighbour(Voxel size, int64_t offset, Voxel reach, Visit visit) {
  const Voxel centre = voxel_at(offset, size);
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

}  // namespace

std::vector<WildValue> find_wild_values(const Lattice& lattice, std::span<const float> samples,
                                        std::span<const int> groups) {
  const int64_t volumes = std::ssize(groups), voxels = lattice.voxels();
  const auto volume = [&](int64_t n) { return samples.subspan(n * voxels, voxels); };
  std::vector<double> ends(volumes);
  parallel_for(volumes, [&](int64_t n) { ends[n] = bright_end(volume(n)); });

  std::vector<std::vector<WildValue>> found(volumes);
  parallel_for(volumes, [&](int64_t n) {
    std::vector<int64_t> others;
    std::vector<double> group_ends{ends[n]};
    for (int64_t m = 0; m < volumes; ++m) {
      if (m != n && groups[m] == groups[n]) others.push_back(m), group_ends.push_back(ends[m]);
    }
    // A volume that is brighter throughout has another gain or b-value, which other checks tell.
    const auto bright = static_cast<float>(std::max(median(group_ends), ends[n]));
    const std::span<const float> own = volume(n);
    int suspects = 0;
    for (const float value : own) suspects |= static_cast<int>(std::abs(value) > suspect_ratio * bright);
    if (suspects == 0 || bright == 0) return;

    std::ranges::sort(others, {}, [&](int64_t m) { return std::pair(std::abs(m - n), m); });
    others.resize(std::min<size_t>(others.size(), 3));
    for (int64_t offset = 0; offset < voxels; ++offset) {
      const float size = std::abs(own[offset]);
      if (size <= suspect_ratio * bright) continue;
      std::vector<double> elsewhere(others.size());
      for (size_t k = 0; k < others.size(); ++k) {
        each_neighbour(lattice.size, offset, {2, 2, 1},
                       [&](int64_t at) { elsewhere[k] = std::max<double>(elsewhere[k], volume(others[k])[at]); });
      }
      std::vector<double> sound;
      each_neighbour(lattice.size, offset, {1, 1, 0}, [&](int64_t at) {
        if (at != offset && std::abs(own[at]) <= size / lone_ratio) sound.push_back(own[at]);
      });
      // A small, bright object in a wide field of view lies above the bright end too, but not in single voxels.
      const bool is_spike = sound.size() >= 6 && size > certain_ratio * bright;
      if (!is_spike && (others.empty() || size <= lone_ratio * median(elsewhere))) continue;
      std::erase_if(sound, [&](double value) { return std::abs(value) > suspect_ratio * bright; });
      found[n].push_back({n, offset, static_cast<float>(median(sound))});
    }
  });
  std::vector<WildValue> all;
  for (const std::vector<WildValue>& own : found) all.insert(all.end(), own.begin(), own.end());
  return all;
}

std::optional<std::string> replace_wild_values(const Lattice& lattice, std::span<const WildValue> found,
                                               std::span<float> samples, const std::string& series) {
  if (found.empty()) return std::nullopt;
  std::vector<int64_t> volumes;
  float largest = 0;
  for (const auto& [volume, offset, replacement] : found) {
    largest = std::max(largest, std::abs(std::exchange(samples[volume * lattice.voxels() + offset], replacement)));
    if (volumes.empty() || volumes.back() != volume) volumes.push_back(volume);
  }
  return fmt::format(
      "{} has {} wild value{} of up to {:g}, in {}; each is replaced by the median of its neighbours. Check the step "
      "that made the series",
      series, found.size(), found.size() == 1 ? "" : "s", largest, numbered_list("volume", volumes));
}

}  // namespace twinvox

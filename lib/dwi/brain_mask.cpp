#include "dwi/brain_mask.h"

#include <algorithm>

#include "core/range.h"
#include "dwi/images.h"
#include "dwi/statistics.h"

namespace twinvox {
namespace {

using Mask = std::vector<std::uint8_t>;

Mask complement(Mask mask) {
  for (std::uint8_t& inside : mask) inside = inside == 0 ? 1 : 0;
  return mask;
}

/// What lies beyond the image does not erode it, since a field of view often cuts the brain.
Mask eroded(const Mask& mask, const Lattice& lattice, double mm) {
  return complement(dilated(complement(mask), lattice, mm));
}

Mask largest_part(const Mask& mask, Voxel size) {
  Mask unvisited = mask;
  std::vector<int64_t> part, largest;
  for (int64_t seed = 0; seed < size.product(); ++seed) {
    part.clear();
    const auto visit = [&](int64_t at) {
      if (unvisited[at] != 0) part.push_back(at);
      unvisited[at] = 0;
    };
    visit(seed);
    for (size_t next = 0; next < part.size();) {
      const int64_t at = part[next++];
      const Voxel voxel = voxel_at(at, size);
      for (int axis = 0; axis < 3; ++axis) {
        if (voxel[axis] > 0) visit(at - stride_of(axis, size));
        if (voxel[axis] + 1 < size[axis]) visit(at + stride_of(axis, size));
      }
    }
    if (part.size() > largest.size()) largest.swap(part);
  }
  for (const int64_t at : largest) unvisited[at] = 1;
  return unvisited;
}

/// A field of view that cuts the brain may also cut the outside in parts, so whatever reaches its faces is outside.
Mask without_holes(const Mask& mask, Voxel size) {
  const Voxel framed{size.x + 2, size.y + 2, size.z + 2};
  const auto in_frame = [&](int64_t at) {
    return offset_of(voxel_at(at, size), framed) + offset_of({1, 1, 1}, framed);
  };
  Mask outside(framed.product(), 1), filled(mask.size());
  for (int64_t at = 0; at < size.product(); ++at) outside[in_frame(at)] = mask[at] == 0 ? 1 : 0;
  outside = largest_part(outside, framed);
  for (int64_t at = 0; at < size.product(); ++at) filled[at] = outside[in_frame(at)] == 0 ? 1 : 0;
  return filled;
}

/// The level that leaves the least variance on its two sides (Otsu 1979). The brightest thousandth is clipped.
float dividing_level(std::vector<float> values) {
  constexpr int bins = 256;
  const auto top = values.begin() + static_cast<int64_t>(0.999 * (values.size() - 1));
  std::ranges::nth_element(values, top);
  if (!(*top > 0)) return 0;
  const float width = *top / bins;
  std::array<double, bins> counts{};
  for (const float value : values) ++counts[static_cast<int>(clamped(value / width, 0.0F, bins - 1.0F))];
  double total = 0, below = 0, sum = 0, best = 0;
  for (int bin = 0; bin < bins; ++bin) total += bin * counts[bin];
  float level = INFINITY;
  for (int bin = 0; bin + 1 < bins; ++bin) {
    below += counts[bin];
    sum += bin * counts[bin];
    const double above = values.size() - below;
    const double spread = below * above > 0 ? below * above * std::pow(sum / below - (total - sum) / above, 2) : 0;
    if (spread > best) best = spread, level = (bin + 1) * width;
  }
  return level;
}

float median_within(const Mask& mask, std::span<const float> values) {
  std::vector<double> inside;
  for (size_t at = 0; at < mask.size(); ++at) {
    if (mask[at] != 0) inside.push_back(values[at]);
  }
  return static_cast<float>(median(std::move(inside)));
}

}  // namespace

Mask dilated(std::span<const std::uint8_t> mask, const Lattice& lattice, double mm) {
  std::vector<float> squared(mask.size()), nearer;
  std::ranges::transform(mask, squared.begin(), [](std::uint8_t inside) { return inside != 0 ? 0 : INFINITY; });
  for (int axis = 0; axis < 3; ++axis) {
    nearer = squared;
    const int64_t stride = stride_of(axis, lattice.size), block = stride * lattice.size[axis];
    for (int k = 1; k < lattice.size[axis] && k * lattice.step(axis) <= mm; ++k) {
      const float added = std::pow(k * lattice.step(axis), 2.0F);
      for (int64_t first = 0; first < lattice.voxels(); first += block) {
        const int64_t shift = k * stride, end = first + block - shift;
        for (int64_t at = first; at < end; ++at) nearer[at] = std::min(nearer[at], squared[at + shift] + added);
        for (int64_t at = first; at < end; ++at) nearer[at + shift] = std::min(nearer[at + shift], squared[at] + added);
      }
    }
    squared.swap(nearer);
  }
  Mask grown(mask.size());
  std::ranges::transform(squared, grown.begin(), [&](float distance) { return distance <= mm * mm * 1.0001; });
  return grown;
}

Mask brain_mask(const Lattice& lattice, std::span<const float> unweighted, std::span<const float> weighted) {
  // The root evens out the coils' sensitivity, which leaves the middle of the head dark.
  std::vector<float> brightness = shrunk(weighted, lattice, lattice, 0.6);
  for (float& value : brightness) value = std::sqrt(std::max(value, 0.0F));
  const float level = dividing_level(brightness);
  Mask bright(brightness.size());
  std::ranges::transform(brightness, bright.begin(), [&](float value) { return value > level; });
  const Vec3 spacing = widened(lattice.spacing);
  const double radius = std::cbrt(std::ranges::count(bright, 1) * spacing.x * spacing.y * spacing.z * 3 / (4 * pi));
  if (radius == 0) return {};

  // Wearing it down parts the brain from fat and nerves, and growing it back stops where the signal does.
  const double wear = 0.09 * radius;
  bright = without_holes(bright, lattice.size);
  const Mask core = largest_part(eroded(bright, lattice, wear), lattice.size);
  Mask brain = std::ranges::count(core, 1) > 0 ? dilated(core, lattice, 1.5 * wear) : bright;
  std::ranges::transform(brain, bright, brain.begin(), std::bit_and());
  brain = largest_part(brain, lattice.size);

  const float fluid = median_within(brain, unweighted);
  const Mask near = dilated(brain, lattice, 0.06 * radius);
  for (size_t at = 0; at < brain.size(); ++at) brain[at] |= near[at] != 0 && unweighted[at] > fluid ? 1 : 0;
  return without_holes(eroded(dilated(largest_part(brain, lattice.size), lattice, wear), lattice, wear), lattice.size);
}

}  // namespace twinvox

#include "dwi/pipeline/brain_mask.h"

#include <algorithm>

#include "dwi/acquisition/images.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

using Mask = std::vector<std::uint8_t>;

/// Half the width of the bridges that are cut, and of the gaps that are closed: 6 mm in a human head.
constexpr double wear_in_radii = 0.09;

/// For one slice, the least squared distance by way of a voxel up to `mm` along an axis.
void spread_along(int axis, const CentredGrid& grid, double mm, std::span<const float> squared, int z,
                  std::span<float> nearer) {
  const int64_t start = z * grid.slice_voxels(), stride = stride_of(axis, grid.size);
  std::copy_n(&squared[start], grid.slice_voxels(), &nearer[start]);
  for (int k = 1; k < grid.size[axis] && k * grid.step(axis) <= mm; ++k) {
    const float added = std::pow(k * grid.step(axis), 2.0F);
    const auto take = [&](int64_t first, int64_t count, int64_t shift) {
      for (int64_t at = first; at < first + count; ++at) nearer[at] = std::min(nearer[at], squared[at + shift] + added);
    };
    const int64_t shift = k * stride, block = stride * grid.size[axis];
    if (axis == 2 && z + k < grid.size.z) take(start, stride, shift);
    if (axis == 2 && z >= k) take(start, stride, -shift);
    for (int64_t first = start; axis < 2 && first < start + grid.slice_voxels(); first += block)
      take(first, block - shift, shift), take(first + shift, block - shift, -shift);
  }
}

Mask complement(Mask mask) {
  for (std::uint8_t& inside : mask) inside = inside == 0 ? 1 : 0;
  return mask;
}

/// What lies beyond the image does not erode it, since a field of view often cuts the brain.
Mask eroded(const Mask& mask, const CentredGrid& grid, double mm) {
  return complement(dilated(complement(mask), grid, mm));
}

/// A field of view that cuts the brain may also cut the outside in parts, so whatever reaches its faces is outside.
Mask without_holes(const Mask& mask, Int3 size) {
  const Int3 framed{size.x + 2, size.y + 2, size.z + 2};
  const auto in_frame = [&](Int3 voxel) { return offset_of({voxel.x + 1, voxel.y + 1, voxel.z + 1}, framed); };
  Mask outside(framed.product(), 1), filled(mask.size());
  each_voxel({size}, [&](Int3 voxel, int64_t at) { outside[in_frame(voxel)] = mask[at] == 0 ? 1 : 0; });
  outside = largest_part(outside, framed);
  each_voxel({size}, [&](Int3 voxel, int64_t at) { filled[at] = outside[in_frame(voxel)] == 0 ? 1 : 0; });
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

/// Wearing it down parts the brain from fat and nerves, and growing it back stops where the signal does.
Mask main_body(Mask bright, const CentredGrid& grid, double wear) {
  bright = without_holes(bright, grid.size);
  const Mask core = largest_part(eroded(bright, grid, wear), grid.size);
  Mask body = std::ranges::count(core, 1) > 0 ? dilated(core, grid, 1.5 * wear) : bright;
  std::ranges::transform(body, bright, body.begin(), std::bit_and());
  return largest_part(body, grid.size);
}

/// Each value over the mean of the brain around it, which divides out the coils' shading.
std::vector<float> without_shading(std::span<const float> image, const Mask& brain, const CentredGrid& grid,
                                   double sigma_mm) {
  // Far from the brain, its overall mean stands in.
  constexpr float far = 1e-3F;
  const auto count = [&](int axis) { return static_cast<int>(grid.size[axis] * grid.step(axis) / sigma_mm) + 2; };
  const CentredGrid coarse{{count(0), count(1), count(2)}, narrowed({sigma_mm, sigma_mm, sigma_mm})};
  std::vector<float> shares(brain.begin(), brain.end()), sums(image.size());
  std::ranges::transform(image, shares, sums.begin(), std::multiplies());
  const auto mean = static_cast<float>(total_of(sums) / total_of(shares));
  std::vector<float> shading = shrunk(sums, grid, coarse, 1);
  std::ranges::transform(shading, shrunk(shares, grid, coarse, 1), shading.begin(),
                         [&](float sum, float share) { return (sum + far * mean) / (share + far); });
  std::vector<float> relative(image.size());
  each_voxel(grid, [&](Int3 voxel, int64_t at) {
    const Float3 index = coarse.confined(coarse.index(grid.position(voxel)));
    relative[at] = image[at] / std::max(sample_linear(shading.data(), coarse.size, index), 1e-30F);
  });
  return relative;
}

/// The voxels that have the mask on both sides along two axes or more, as a ventricle has even if the image cuts it.
Mask enclosed_by(const Mask& mask, Int3 size) {
  Mask axes(mask.size());
  for (int axis = 0; axis < 3; ++axis) {
    const Int3 face = size.with(axis, 1);
    const int64_t stride = stride_of(axis, size);
    for (int64_t line = 0; line < face.product(); ++line) {
      int64_t first = offset_of(voxel_at(line, face), size), last = first + (size[axis] - 1) * stride;
      while (first <= last && mask[first] == 0) first += stride;
      while (first <= last && mask[last] == 0) last -= stride;
      for (; first <= last; first += stride) ++axes[first];
    }
  }
  for (std::uint8_t& count : axes) count = count > 1 ? 1 : 0;
  return axes;
}

/// Draws the brain anew, on images from which the shading under an earlier outline is gone. Near the coils the scalp is
/// brighter than the middle of the brain, so no one level parts them before that.
Mask redrawn(const Mask& earlier, const CentredGrid& grid, std::span<const float> unweighted,
             std::span<const float> weighted, double radius) {
  const double wear = wear_in_radii * radius;
  Mask inner = eroded(earlier, grid, wear / 2);
  if (std::ranges::count(inner, 1) == 0) inner = earlier;
  const std::vector<float> low_b = without_shading(unweighted, inner, grid, radius / 6),
                           high_b = without_shading(weighted, inner, grid, radius / 6);
  // The skull is dark in both, the eyes when weighted, and what noise lifts there stays dark at b=0.
  Mask tissue(earlier.size());
  for (size_t at = 0; at < tissue.size(); ++at)
    tissue[at] = low_b[at] > 0.4F && high_b[at] > 0.3F && low_b[at] * high_b[at] > 0.3F ? 1 : 0;
  Mask brain = main_body(tissue, grid, wear);
  if (std::ranges::count(brain, 1) == 0) return earlier;

  const Mask near = dilated(brain, grid, 0.06 * radius), enclosed = enclosed_by(brain, grid.size);
  for (size_t at = 0; at < brain.size(); ++at)
    brain[at] |= (near[at] != 0 && low_b[at] > 0.5F) || (enclosed[at] != 0 && low_b[at] > 1) ? 1 : 0;
  return without_holes(eroded(dilated(largest_part(brain, grid.size), grid, wear), grid, wear), grid.size);
}

}  // namespace

Mask largest_part(const Mask& mask, Int3 size) {
  Mask unvisited = mask;
  std::vector<Range> part, largest;  // Runs of voxels along x.
  int64_t most = 0;
  const auto visit_run = [&](int64_t at) {
    const auto row = unvisited.begin() + at / size.x * size.x, end = std::find(unvisited.begin() + at, row + size.x, 0);
    const auto first = std::find(std::make_reverse_iterator(end), std::make_reverse_iterator(row), 0).base();
    std::fill(first, end, 0);
    part.push_back({first - unvisited.begin(), end - unvisited.begin()});
  };
  const auto visit_beside = [&](Range run, int64_t shift) {
    const auto end = unvisited.begin() + run.end + shift;
    for (auto at = unvisited.begin() + run.begin + shift; (at = std::find(at, end, 1)) != end;)
      visit_run(at - unvisited.begin());
  };
  for (auto seed = unvisited.begin(); (seed = std::find(seed, unvisited.end(), 1)) != unvisited.end();) {
    part.clear();
    visit_run(seed - unvisited.begin());
    int64_t voxels = 0;
    for (size_t next = 0; next < part.size();) {
      const Range run = part[next++];
      const Int3 voxel = voxel_at(run.begin, size);
      voxels += run.size();
      for (const int axis : {1, 2}) {
        if (voxel[axis] > 0) visit_beside(run, -stride_of(axis, size));
        if (voxel[axis] + 1 < size[axis]) visit_beside(run, stride_of(axis, size));
      }
    }
    if (voxels > most) most = voxels, largest.swap(part);
  }
  for (const Range run : largest) std::fill_n(unvisited.begin() + run.begin, run.size(), 1);
  return unvisited;
}

Mask dilated(std::span<const std::uint8_t> mask, const CentredGrid& grid, double mm) {
  std::vector<float> squared(mask.size()), nearer(mask.size());
  each_voxel(grid, [&](Int3 /*voxel*/, int64_t at) { squared[at] = mask[at] != 0 ? 0 : INFINITY; });
  for (int axis = 0; axis < 3; ++axis) {
    parallel_for(grid.size.z, [&](int64_t z) { spread_along(axis, grid, mm, squared, static_cast<int>(z), nearer); });
    squared.swap(nearer);
  }
  return transformed<std::uint8_t>(squared, [most = mm * mm * 1.0001](float distance) { return distance <= most; });
}

Mask bright_voxels(const CentredGrid& grid, std::span<const float> image) {
  // The root evens out the coils' sensitivity, which leaves the middle of the head dark.
  std::vector<float> brightness = shrunk(image, grid, grid, 0.6);
  for (float& value : brightness) value = std::sqrt(std::max(value, 0.0F));
  const float level = dividing_level(brightness);
  return transformed<std::uint8_t>(brightness, [&](float value) { return value > level; });
}

Mask brain_mask(const CentredGrid& grid, std::span<const float> unweighted, std::span<const float> weighted) {
  const Mask bright = bright_voxels(grid, weighted);
  const Vec3 spacing = widened(grid.spacing);
  const double radius = std::cbrt(std::ranges::count(bright, 1) * spacing.x * spacing.y * spacing.z * 3 / (4 * pi));
  if (radius == 0) return {};

  // The second round reaches lobes that were too dark for the first outline.
  Mask brain = main_body(bright, grid, wear_in_radii * radius);
  for (int round = 0; round < 2; ++round) brain = redrawn(brain, grid, unweighted, weighted, radius);
  return brain;
}

}  // namespace twinvox

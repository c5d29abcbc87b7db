#include "dwi/acquisition/images.h"

#include <algorithm>

#include "numerics/banded_map.h"

namespace twinvox {
namespace {

/// From samples to the padded coefficients of their cubic spline.
BandedMap to_coefficients(int count) {
  const Taps filter = cubic_interpolator().prefilter;
  const int outputs = count + 2 * spline_padding;
  std::vector<BandedMap::Entry> entries;
  for (int at = 0; at < outputs; ++at) {
    for (int k = -filter.radius; k <= filter.radius; ++k)
      entries.push_back({at, extended_index(at - spline_padding + k, count, false), filter.taps[std::abs(k)]});
  }
  return {outputs, count, entries};
}

}  // namespace

Taps gaussian_taps(double sigma_voxels) {
  Taps filter{.radius = static_cast<int>(std::min<double>(std::ceil(gaussian_reach * sigma_voxels), Taps::max_radius))};
  float sum = 1;
  for (int k = 1; k <= filter.radius; ++k) {
    filter.taps[k] = std::exp(-0.5 * std::pow(k / sigma_voxels, 2));
    sum += 2 * filter.taps[k];
  }
  for (float& tap : filter.taps) tap /= sum;
  return filter;
}

std::vector<float> shrunk(std::span<const float> volume, const CentredGrid& from, const CentredGrid& to, double sigma) {
  Int3 size = from.size;
  std::vector<float> result;
  for (const int axis : {2, 1, 0}) {  // The slowest axis vectorises best, so it takes the most samples.
    const double ratio = to.step(axis) / from.step(axis);
    const std::vector<double> centres = centred_positions(to.size[axis], ratio, size[axis]);
    result = map_lines(volume, size, axis,
                       gaussian_map(size[axis], centres, sigma * ratio, gaussian_reach, Beyond::repeated));
    volume = result;
  }
  return result;
}

std::vector<float> with_gradient(std::span<const float> volume, const CentredGrid& grid) {
  std::vector<float> result(4 * volume.size());
  std::ranges::copy(volume, result.begin());
  parallel_for(3, [&](int64_t task) {
    const auto axis = static_cast<int>(task);
    const float half = 0.5F / grid.step(axis);
    std::vector<BandedMap::Entry> differences;
    for (int at = 0; at < grid.size[axis]; ++at)
      differences.insert(differences.end(),
                         {{at, at + spline_padding - 1, -half}, {at, at + spline_padding + 1, half}});
    const BandedMap slope(grid.size[axis], padded(grid.size)[axis], differences);
    Int3 size = grid.size;
    const std::vector<float> coefficients = map_lines(volume, size, axis, to_coefficients(size[axis]));
    std::ranges::copy(map_lines(coefficients, size, axis, slope), &result[(axis + 1) * volume.size()]);
  });
  return result;
}

std::vector<float> spline_coefficients(std::span<const float> volume, Int3 size) {
  std::vector<float> coefficients(volume.begin(), volume.end());
  for (int axis = 0; axis < 3; ++axis) coefficients = map_lines(coefficients, size, axis, to_coefficients(size[axis]));
  return coefficients;
}

std::vector<float> resampled(std::span<const float> volume, const CentredGrid& from, const Pose& place,
                             const CentredGrid& to) {
  const std::vector<float> coefficients = spline_coefficients(volume, from.size);
  const SplineBasis basis = cubic_interpolator().basis;
  std::vector<float> result(to.voxels());
  each_voxel(to, [&](Int3 voxel, int64_t at) {
    const Float3 index = from.index(narrowed(place(widened(to.position(voxel)))));
    result[at] = sample_spline(coefficients.data(), from.size, basis, from.confined(index));
  });
  return result;
}

double covered_share(std::span<const int64_t> voxels, const CentredGrid& to, const Pose& place,
                     const CentredGrid& from) {
  constexpr float face_voxels = 0.51F;  // Beyond the outermost centres, with room for rounding.
  const auto is_covered = [&](int64_t at) {
    return from.excess(from.index(narrowed(place(widened(to.position(voxel_at(at, to.size))))))) <= face_voxels;
  };
  return static_cast<double>(std::ranges::count_if(voxels, is_covered)) / std::max<size_t>(voxels.size(), 1);
}

std::vector<std::uint8_t> distance_to(std::span<const std::uint8_t> mask, Int3 size) {
  auto distance = transformed<std::uint8_t>(mask, [](std::uint8_t inside) { return inside != 0 ? 0 : 255; });
  const auto relax = [&](int64_t at, int64_t from) { distance[at] = std::min<int>(distance[at], distance[from] + 1); };
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t run = stride_of(axis, size), block = run * size[axis];
    for (int64_t first = 0; first < size.product(); first += block) {
      for (int64_t at = first + run; at < first + block; ++at) relax(at, at - run);
      for (int64_t at = first + block - run - 1; at >= first; --at) relax(at, at + run);
    }
  }
  return distance;
}

void fill_empty_planes(std::span<float> volume, Int3 size, int phase_encoding_axis) {
  for (const int axis : {0, 1}) {
    const int last = size[axis] - 1;
    const Int3 face = size.with(axis, 1);
    const auto at = [&](int64_t k, int plane) -> float& {
      return volume[offset_of(voxel_at(k, face).with(axis, plane), size)];
    };
    const auto is_empty = [&](int plane) {
      for (int64_t k = 0; k < face.product(); ++k) {
        if (at(k, plane) != 0) return false;
      }
      return true;
    };
    int low = 0, high = last;
    while (low < high && is_empty(low)) ++low;
    while (low < high && is_empty(high)) --high;
    // The phase-encoding axis wraps, so there the gap lies between the outermost planes that hold signal.
    const int gap = low + last - high;
    for (int step = 1; step <= gap; ++step) {
      const int plane = (high + step) % size[axis];
      const float towards_low = axis == phase_encoding_axis ? step / (gap + 1.0F) : plane < low ? 1.0F : 0.0F;
      for (int64_t k = 0; k < face.product(); ++k) at(k, plane) = std::lerp(at(k, high), at(k, low), towards_low);
    }
  }
}

}  // namespace twinvox

#include "dwi/acquisition/images.h"

#include <algorithm>

#include "core/parallel.h"
#include "core/range.h"

namespace twinvox {
namespace {

/// From samples to the padded coefficients of their cubic spline.
LineMap to_coefficients(int count) {
  const Taps filter = cubic_interpolator().prefilter;
  LineMap map;
  for (int at = -spline_padding; at < count + spline_padding; ++at) {
    auto& terms = map.outputs.emplace_back();
    for (int k = -filter.radius; k <= filter.radius; ++k) {
      terms.push_back({extended_index(at + k, count, false), filter.taps[std::abs(k)]});
    }
  }
  return map;
}

}  // namespace

std::vector<float> map_lines(std::span<const float> volume, Int3& size, int axis, const LineMap& map) {
  const int64_t run = stride_of(axis, size), count = size[axis], blocks = size.product() / (run * count);
  size = size.with(axis, static_cast<int>(map.outputs.size()));
  std::vector<float> mapped(size.product());
  float* out = mapped.data();
  for (int64_t block = 0; block < blocks; ++block) {
    const float* lines = &volume[block * count * run];
    for (const auto& terms : map.outputs) {
      if (run == 1) {
        float sum = 0;
        for (const auto [index, weight] : terms) sum += weight * lines[index];
        *out = sum;
      } else {
        for (const auto [index, weight] : terms) {
          for (int64_t at = 0; at < run; ++at) out[at] += weight * lines[index * run + at];
        }
      }
      out += run;
    }
  }
  return mapped;
}

Taps gaussian_taps(double sigma_voxels) {
  Taps filter{.radius = static_cast<int>(std::min<double>(std::ceil(3 * sigma_voxels), Taps::max_radius))};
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
    const double ratio = to.step(axis) / from.step(axis), width = sigma * ratio;
    LineMap map;
    for (int at = 0; at < to.size[axis]; ++at) {
      const double centre = (at - (to.size[axis] - 1) / 2.0) * ratio + (size[axis] - 1) / 2.0;
      auto& terms = map.outputs.emplace_back();
      float sum = 0;
      for (auto k = static_cast<int>(std::ceil(centre - 3 * width)); k <= centre + 3 * width; ++k) {
        const auto weight = static_cast<float>(std::exp(-0.5 * std::pow((k - centre) / width, 2)));
        terms.push_back({std::clamp(k, 0, size[axis] - 1), weight});
        sum += weight;
      }
      for (auto& term : terms) term.weight /= sum;
    }
    result = map_lines(volume, size, axis, map);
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
    LineMap slope;
    for (int at = spline_padding; at < grid.size[axis] + spline_padding; ++at) {
      slope.outputs.push_back({{at - 1, -half}, {at + 1, half}});
    }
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
  parallel_for(to.size.z, [&](int64_t z) {
    for (int64_t at = z * to.slice_voxels(); at < (z + 1) * to.slice_voxels(); ++at) {
      const Float3 index = from.index(narrowed(place(widened(to.position(voxel_at(at, to.size))))));
      result[at] = sample_spline(coefficients.data(), from.size, basis, from.confined(index));
    }
  });
  return result;
}

double covered_share(std::span<const int64_t> voxels, const CentredGrid& to, const Pose& place,
                     const CentredGrid& from) {
  const auto is_covered = [&](int64_t at) {
    return from.excess(from.index(narrowed(place(widened(to.position(voxel_at(at, to.size))))))) <= 0.51F;
  };
  return static_cast<double>(std::ranges::count_if(voxels, is_covered)) / std::max<size_t>(voxels.size(), 1);
}

std::vector<float> spline_field(std::span<const float> coefficients, Int3 knots, Float3 knot_voxels, Int3 size) {
  const SplineBasis basis = cubic_interpolator().basis;
  std::vector<float> field(coefficients.begin(), coefficients.end());
  for (int axis = 0; axis < 3; ++axis) {
    const auto spacing = static_cast<int>(clamped<double>(std::round(widened(knot_voxels)[axis]), 1, 1e6));
    const int first = spacing > 1 ? 0 : -1;  // One knot precedes the image, unless there is one for each voxel.
    LineMap map;
    for (int at = 0; at < size[axis]; ++at) {
      auto& terms = map.outputs.emplace_back();
      for (int k = 0; k < 4; ++k) {
        const int knot = first + at / spacing + k;
        const float fraction = static_cast<float>(at % spacing) / spacing;
        if (knot >= 0 && knot < knots[axis]) terms.push_back({knot, basis.weight(k, fraction)});
      }
    }
    field = map_lines(field, knots, axis, map);
  }
  return field;
}

std::vector<std::uint8_t> distance_to(std::span<const std::uint8_t> mask, Int3 size) {
  std::vector<std::uint8_t> distance(mask.size());
  std::ranges::transform(mask, distance.begin(), [](std::uint8_t inside) { return inside != 0 ? 0 : 255; });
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

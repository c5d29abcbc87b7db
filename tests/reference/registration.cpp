#include "tests/reference/registration.h"

#include <algorithm>

namespace twinvox::reference {
namespace {

double hat_kernel(double x) { return std::max(0.0, 1 - std::abs(x)); }
double cubic_kernel(double x) {
  return (std::pow(std::max(0.0, 2 - std::abs(x)), 3) - 4 * std::pow(hat_kernel(x), 3)) / 6;
}

template <typename Sample>
double kernel_sum(const Vec3& index, double (*kernel)(double), Sample sample) {
  double sum = 0;
  for (int n = 0; n < 64; ++n) {
    const auto near = [&](int axis) { return static_cast<int>(std::floor(index[axis])) - 1 + (n >> 2 * axis & 3); };
    const Int3 at{near(0), near(1), near(2)};
    sum += kernel(index.x - at.x) * kernel(index.y - at.y) * kernel(index.z - at.z) * sample(at);
  }
  return sum;
}

int reflected_index(int index, int count) {
  while (count > 1 && (index < 0 || index >= count)) index = index < 0 ? -index : 2 * count - 2 - index;
  return count > 1 ? index : 0;
}

/// Solves (c[k-1] + 4 c[k] + c[k+1]) / 6 = sample[k] along each axis, by Jacobi's iteration.
std::vector<double> spline_through(std::vector<double> samples, Int3 size) {
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<double> solution = samples;
    for (int round = 0; round < 40; ++round) {
      const std::vector<double> before = solution;
      for (std::int64_t at = 0; at < size.product(); ++at) {
        const Int3 voxel = voxel_at(at, size);
        const auto beside = [&](int k) {
          return before[offset_of(voxel.with(axis, reflected_index(voxel[axis] + k, size[axis])), size)];
        };
        solution[at] = (6 * samples[at] - beside(-1) - beside(1)) / 4;
      }
    }
    samples = solution;
  }
  return samples;
}

}  // namespace

std::vector<double> joint_histogram(const registration::Matching& matching, const registration::IndexMap& map,
                                    const std::array<double, registration::slope_terms>& nudge) {
  const auto wide = [](Float3 v) { return Vec3{v.x, v.y, v.z}; };
  const registration::Target& target = matching.target;
  const auto in = [&](const float* values) {
    return
        [&target, values](Int3 at) { return values[offset_of({at.x + 2, at.y + 2, at.z + 2}, padded(target.size))]; };
  };
  const int bins = matching.bins;
  std::vector<double> counts(size_t{1} * bins * bins);
  for (const registration::MatchPoint& point : matching.points) {
    const Vec3 position = wide(point.position);
    Vec3 index = wide(map.offset);
    double inside = 1;
    for (int axis = 0; axis < 3; ++axis) {
      index[axis] += dot(wide(map.rows[axis]), position);
      inside = std::min({inside, index[axis] - target.margin, target.size[axis] - 1 - index[axis] - target.margin});
    }
    if (inside <= 0) continue;
    const double weight =
        point.weight * inside * (target.trust == nullptr ? 1 : kernel_sum(index, hat_kernel, in(target.trust)));
    for (size_t axis = 0; axis < 3; ++axis)
      index[static_cast<int>(axis)] +=
          dot({nudge[4 * axis], nudge[4 * axis + 1], nudge[4 * axis + 2]}, position) + nudge[4 * axis + 3];
    const double value = kernel_sum(index, cubic_kernel, in(target.values));
    for (int row = 0; row < bins; ++row) {
      const double share = weight * hat_kernel(point.value * (bins - 1.0) - row);
      for (int column = 0; share > 0 && column < bins; ++column)
        counts[row * bins + column] += share * cubic_kernel(value * (bins - 3) + 1 - column);
    }
  }
  return counts;
}

std::vector<double> interpolate_at(const registration::ResampleSource& source, std::span<const Vec3> indices) {
  using enum registration::Interpolation;
  const Int3 size = source.size;
  std::vector<double> samples(source.samples.begin(), source.samples.end()), found;
  if (source.interpolation == spline) samples = spline_through(samples, size);
  const auto sample = [&](Int3 at) {
    for (int axis = 0; axis < 3; ++axis)
      at = at.with(axis, source.interpolation == spline ? reflected_index(at[axis], size[axis])
                                                        : std::clamp(at[axis], 0, size[axis] - 1));
    return samples[offset_of(at, size)];
  };
  const auto box_kernel = [](double x) { return x >= -0.5 && x < 0.5 ? 1.0 : 0.0; };
  for (const Vec3& index : indices) {
    const auto is_inside = [&](int axis) { return index[axis] >= -0.5 && index[axis] < size[axis] - 0.5; };
    found.push_back(!is_inside(0) || !is_inside(1) || !is_inside(2)
                        ? source.fill
                        : kernel_sum(index,
                                     source.interpolation == spline   ? cubic_kernel
                                     : source.interpolation == linear ? hat_kernel
                                                                      : +box_kernel,
                                     sample));
  }
  return found;
}

}  // namespace twinvox::reference

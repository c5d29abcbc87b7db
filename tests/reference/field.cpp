#include "tests/reference/field.h"

#include <algorithm>

namespace twinvox::reference {
namespace {

double cubic_b_spline(double t) {
  t = std::abs(t);
  return t < 1 ? 2.0 / 3 - t * t + t * t * t / 2 : t < 2 ? std::pow(2 - t, 3) / 6 : 0;
}

}  // namespace

double KnotField::at(const Vec3& index, int slope_axis) const {
  if (slope_axis >= 0) {
    const Vec3 nudge = 1e-4 * Mat3{}.rows[slope_axis];
    return (at(index + nudge) - at(index - nudge)) / 2e-4;
  }
  double sum = 0;
  for (int k = 0; k < 64; ++k) {
    Size3 knot{};
    double weight = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const double place = index[axis] / spacings[axis] + 1;
      knot[axis] = static_cast<int64_t>(std::floor(place)) - 1 + (k >> (2 * axis) & 3);
      weight *= knot[axis] >= 0 && knot[axis] < counts[axis] ? cubic_b_spline(place - knot[axis]) : 0;
    }
    if (weight != 0) sum += weight * coefficients[(knot[2] * counts[1] + knot[1]) * counts[0] + knot[0]];
  }
  return sum;
}

double KnotField::roughness(const Vec3& voxel_mm, bool of_slope) const {
  const Size3 strides{1, counts[0], counts[0] * counts[1]};
  double sum = 0;
  for (int64_t at = 0; at < std::ssize(coefficients); ++at) {
    const auto room = [&](int axis) { return counts[axis] - 1 - at / strides[axis] % counts[axis]; };
    const auto slope = [&](int64_t from, int axis) {
      return (coefficients[from + strides[axis]] - coefficients[from]) / (spacings[axis] * voxel_mm[axis]);
    };
    for (int a = 0; a < 3; ++a) {
      if (of_slope && room(a) > 0) sum += std::pow(slope(at, a), 2);
      for (int b = 0; b < 3 && !of_slope; ++b) {
        if (std::min(room(a), room(b)) < (a == b ? 2 : 1)) continue;
        sum += std::pow((slope(at + strides[b], a) - slope(at, a)) / (spacings[b] * voxel_mm[b]), 2);
      }
    }
  }
  return sum;
}

CorrectedPoints corrected_points(const EpiGrid& grid, const EpiGrid& points, const KnotField& field,
                                 const std::vector<DisplacedVolume>& volumes) {
  CorrectedPoints result{.weights = std::vector<double>(points.voxels(), 1)};
  for (const DisplacedVolume& volume : volumes) {
    std::vector<Vec3> recorded;
    std::vector<double> jacobians;
    for (int64_t at = 0; at < points.voxels(); ++at) {
      const Vec3 point = points.position(at);
      Vec3 index = grid.index(transposed(volume.rotation) * (point - volume.translation));
      index[volume.axis] += volume.readout * field.at(grid.index(point));
      for (int axis = 0; axis < 3; ++axis) {
        if (axis == volume.axis) continue;
        const double beyond = std::max(-index[axis], index[axis] - (grid.size[axis] - 1));
        result.weights[at] = std::clamp(1 - 2 * beyond, 0.0, result.weights[at]);
      }
      recorded.push_back(index);
      jacobians.push_back(1 + volume.readout * field.at(grid.index(point), volume.axis));
    }
    std::vector<double>& values =
        result.values.emplace_back(interpolated(grid.size, volume.samples, volume.axis, recorded));
    std::ranges::transform(values, jacobians, values.begin(), std::multiplies());
  }
  return result;
}

}  // namespace twinvox::reference

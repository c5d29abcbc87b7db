#include "tests/reference/epi.h"

#include <algorithm>

namespace twinvox::reference {
namespace {

class Spline {
 public:
  /// Iterates on the equations (c₋ + 4c + c₊) / 6 = sample, one axis at a time.
  Spline(const Size3& size, std::span<const float> samples, int periodic_axis)
      : size_(size), periodic_axis_(periodic_axis), coefficients_(samples.begin(), samples.end()) {
    for (int axis = 0; axis < 3; ++axis) {
      const std::vector<double> wanted = coefficients_;
      for (int sweep = 0; sweep < 25; ++sweep) {
        for (int64_t offset = 0; offset < std::ssize(wanted); ++offset) {
          Size3 before{offset % size[0], offset / size[0] % size[1], offset / size[0] / size[1]}, after = before;
          --before[axis];
          ++after[axis];
          coefficients_[offset] = (6 * wanted[offset] - at(before) - at(after)) / 4;
        }
      }
    }
  }

  double operator()(const Vec3& index) const {
    const auto basis = [](double t) {
      t = std::abs(t);
      return t < 1 ? 2.0 / 3 - t * t + t * t * t / 2 : std::pow(2 - t, 3) / 6;
    };
    double sum = 0;
    for (int k = 0; k < 64; ++k) {
      Size3 knot{};
      double weight = 1;
      for (int axis = 0; axis < 3; ++axis) {
        knot[axis] = static_cast<int64_t>(std::floor(index[axis])) - 1 + (k >> (2 * axis) & 3);
        weight *= basis(index[axis] - knot[axis]);
      }
      sum += weight * at(knot);
    }
    return sum;
  }

 private:
  double at(Size3 index) const {
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t count = size_[axis];
      for (int64_t& i = index[axis]; i < 0 || i >= count;) {
        i = axis == periodic_axis_ ? (i < 0 ? i + count : i - count) : (i < 0 ? -i : 2 * count - 2 - i);
      }
    }
    return coefficients_[(index[2] * size_[1] + index[1]) * size_[0] + index[0]];
  }

  Size3 size_;
  int periodic_axis_;
  std::vector<double> coefficients_;
};

Mat3 rotation_of(const std::vector<double>& p) {
  const double cx = std::cos(p[3]), sx = std::sin(p[3]), cy = std::cos(p[4]), sy = std::sin(p[4]);
  const double cz = std::cos(p[5]), sz = std::sin(p[5]);
  return Mat3{{{1, 0, 0}, {0, cx, sx}, {0, -sx, cx}}} * Mat3{{{cy, 0, -sy}, {0, 1, 0}, {sy, 0, cy}}} *
         Mat3{{{cz, sz, 0}, {-sz, cz, 0}, {0, 0, 1}}};
}

double eddy_hz(const std::vector<double>& p, const Vec3& q) {
  const auto [x, y, z] = q;
  const double basis[] = {x,         y,         z,         x * x,     y * y,     z * z,     x * y,
                          x * z,     y * z,     x * x * x, y * y * y, z * z * z, x * x * y, x * x * z,
                          y * y * x, y * y * z, z * z * x, z * z * y, x * y * z};
  double hz = p.size() > 6 ? p.back() : 0;
  for (size_t k = 6; k + 1 < p.size(); ++k) hz += p[k] * basis[k - 6];
  return hz;
}

/// The phase-encoding axis of the scanner, in the head.
Vec3 heading_of(const EpiVolume& volume) { return rotation_of(volume.parameters).rows[volume.axis]; }

double jacobian(const EpiGrid& grid, const EpiVolume& volume, const Vec3& point) {
  const Vec3 nudge = 1e-3 * heading_of(volume);
  return (recorded_position(grid, volume, point + nudge) -
          recorded_position(grid, volume, point - nudge))[volume.axis] /
         2e-3;
}

}  // namespace

std::vector<double> interpolated(const Size3& size, std::span<const float> samples, int periodic_axis,
                                 std::span<const Vec3> indices) {
  const Spline spline(size, samples, periodic_axis);
  std::vector<double> values(indices.size());
  std::ranges::transform(indices, values.begin(), std::cref(spline));
  return values;
}

Vec3 EpiGrid::position(int64_t offset) const {
  Vec3 point;
  for (int axis = 0; axis < 3; offset /= size[axis++])
    point[axis] = (offset % size[axis] - (size[axis] - 1) / 2.0) * spacing[axis];
  return point;
}

Vec3 EpiGrid::index(const Vec3& position) const {
  Vec3 at;
  for (int axis = 0; axis < 3; ++axis) at[axis] = position[axis] / spacing[axis] + (size[axis] - 1) / 2.0;
  return at;
}

Vec3 recorded_position(const EpiGrid& grid, const EpiVolume& volume, const Vec3& point) {
  const std::vector<double>& p = volume.parameters;
  Vec3 q = rotation_of(p) * point + Vec3{p[0], p[1], p[2]};
  q[volume.axis] += volume.readout * grid.spacing[volume.axis] * (eddy_hz(p, q) + volume.susceptibility(point));
  return q;
}

std::vector<double> corrected(const EpiGrid& grid, const EpiVolume& volume, std::span<const float> acquired,
                              bool periodic) {
  const Spline spline(grid.size, acquired, periodic ? volume.axis : -1);
  std::vector<double> values(acquired.size());
  for (int64_t offset = 0; offset < grid.voxels(); ++offset) {
    Vec3 index = grid.index(recorded_position(grid, volume, grid.position(offset)));
    for (int axis = 0; axis < 3; ++axis) {
      if (axis != volume.axis) index[axis] = std::clamp(index[axis], -0.5, grid.size[axis] - 0.5);
    }
    values[offset] = spline(index) * jacobian(grid, volume, grid.position(offset));
  }
  return values;
}

Source source_of(const EpiGrid& grid, const EpiVolume& volume, const Vec3& recorded) {
  const std::vector<double>& p = volume.parameters;
  Vec3 point = transposed(rotation_of(p)) * (recorded - Vec3{p[0], p[1], p[2]});
  for (int iteration = 0; iteration < 15; ++iteration) {
    point = point - (recorded_position(grid, volume, point) - recorded)[volume.axis] * heading_of(volume);
  }
  return {point, jacobian(grid, volume, point)};
}

Distorted distorted(const EpiGrid& grid, const EpiVolume& volume, std::span<const float> in_reference) {
  const Spline spline(grid.size, in_reference, -1);
  Distorted result;
  for (int64_t offset = 0; offset < grid.voxels(); ++offset) {
    const Source source = source_of(grid, volume, grid.position(offset));
    result.sources.push_back(grid.index(source.point));
    result.values.push_back(spline(result.sources.back()) / source.jacobian);
  }
  return result;
}

}  // namespace twinvox::reference

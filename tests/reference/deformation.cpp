#include "tests/reference/deformation.h"

#include <functional>

namespace twinvox::reference {
namespace {

using Volume = std::vector<double>;

template <typename Visit>
void each_voxel(Int3 size, Visit visit) {
  for (int64_t at = 0; at < size.product(); ++at) visit(voxel_at(at, size), at);
}

Vec3 as_vector(Int3 voxel) { return {1.0 * voxel.x, 1.0 * voxel.y, 1.0 * voxel.z}; }

template <typename Values>
double clamped_at(const Values& values, Int3 size, Int3 voxel) {
  return values[offset_of(
      {std::clamp(voxel.x, 0, size.x - 1), std::clamp(voxel.y, 0, size.y - 1), std::clamp(voxel.z, 0, size.z - 1)},
      size)];
}

template <typename Values>
double trilinear(const Values& values, Int3 size, const Vec3& index) {
  double sum = 0;
  for (int corner = 0; corner < 8; ++corner) {
    Int3 voxel;
    double weight = 1;
    for (int axis = 0; axis < 3; ++axis) {
      voxel = voxel.with(axis, static_cast<int>(std::floor(index[axis])) + (corner >> axis & 1));
      weight *= 1 - std::abs(index[axis] - voxel[axis]);
    }
    sum += weight * clamped_at(values, size, voxel);
  }
  return sum;
}

double cubic(double t) {
  t = std::abs(t);
  return t < 1 ? 2.0 / 3 - t * t + t * t * t / 2 : t < 2 ? std::pow(2 - t, 3) / 6 : 0;
}

Vec3 coefficient_at(const DeformedPair& pair, const Coefficients& all, Int3 knot) {
  const int64_t at = offset_of(knot, pair.knots), count = pair.knots.product();
  return {all[at], all[at + count], all[at + 2 * count]};
}

std::vector<Vec3> moved_voxels(const DeformedPair& pair, const Coefficients& coefficients) {
  std::vector<Vec3> moved;
  each_voxel(pair.fixed_size, [&](Int3 voxel, int64_t) {
    Vec3& index = moved.emplace_back(as_vector(voxel) + pair.corner);
    const Vec3 among = 1 / pair.knot_spacing * (as_vector(voxel) - pair.first_knot);
    each_voxel({4, 4, 4}, [&](Int3 step, int64_t) {
      const Int3 knot{static_cast<int>(among.x) - 1 + step.x, static_cast<int>(among.y) - 1 + step.y,
                      static_cast<int>(among.z) - 1 + step.z};
      const double weight = cubic(among.x - knot.x) * cubic(among.y - knot.y) * cubic(among.z - knot.z);
      if (weight > 0) index = index + weight * coefficient_at(pair, coefficients, knot);
    });
  });
  return moved;
}

Volume warped_by(const DeformedPair& pair, const Coefficients& coefficients) {
  Volume warped;
  for (const Vec3& index : moved_voxels(pair, coefficients))
    warped.push_back(trilinear(pair.moving, pair.moving_size, index));
  return warped;
}

/// Calls `visit(offset, weight)` for the voxels of a Gaussian window, whose weights add up to 1 within the volume.
void each_in_window(Int3 size, const Vec3& centre, double sigma, const std::function<void(int64_t, double)>& visit) {
  std::array<std::vector<std::pair<int, double>>, 3> taps;
  double total = 1;
  for (int axis = 0; axis < 3; ++axis) {
    double sum = 0;
    for (int at = 0; at < size[axis]; ++at) {
      const double distance = std::abs(at - centre[axis]) / sigma;
      if (distance <= 2.6) sum += taps[axis].emplace_back(at, std::exp(-distance * distance / 2)).second;
    }
    total *= sum;
  }
  for (const auto& [z, c] : taps[2])
    for (const auto& [y, b] : taps[1])
      for (const auto& [x, a] : taps[0]) visit(offset_of({x, y, z}, size), a * b * c / total);
}

template <typename Values>
double floor_of(const Values& values, const std::vector<float>& weights) {
  double weight = 0, sum = 0, squares = 0;
  for (size_t at = 0; at < weights.size(); ++at)
    weight += weights[at], sum += weights[at] * values[at], squares += weights[at] * values[at] * values[at];
  return 3e-4 * (squares / weight - std::pow(sum / weight, 2));
}

/// Twelve volumes.
std::vector<Volume> described(const std::vector<float>& image, Int3 size) {
  std::vector<Volume> distances;
  std::vector<Int3> back;
  double mean = 0;
  for (int pair = 0; pair < 6; ++pair) {
    const Int3 a = Int3{}.with(pair / 2, 1), b = Int3{}.with((pair / 2 + 1) % 3, pair % 2 == 0 ? 1 : -1);
    Volume squares, &summed = distances.emplace_back(size.product());
    each_voxel(size, [&](Int3 v, int64_t) {
      squares.push_back(std::pow(clamped_at(image, size, {v.x + a.x, v.y + a.y, v.z + a.z}) -
                                     clamped_at(image, size, {v.x + b.x, v.y + b.y, v.z + b.z}),
                                 2));
    });
    each_voxel(size, [&](Int3 voxel, int64_t at) {
      each_in_window(size, as_vector(voxel), 0.6,
                     [&](int64_t from, double weight) { summed[at] += weight * squares[from]; });
      mean += summed[at] / (6.0 * size.product());
    });
    back.push_back({a.x + b.x, a.y + b.y, a.z + b.z});
  }
  std::vector<Volume> descriptors(12);
  each_voxel(size, [&](Int3 v, int64_t at) {
    std::vector<double> own;
    for (int pair = 0; pair < 6; ++pair) {
      own.push_back(distances[pair][at]);
      own.push_back(clamped_at(distances[pair], size, {v.x - back[pair].x, v.y - back[pair].y, v.z - back[pair].z}));
    }
    const double least = std::ranges::min(own);
    double spread = 0.003 * mean;
    for (const double distance : own) spread += (distance - least) / 12;
    for (int k = 0; k < 12; ++k) descriptors[k].push_back(std::pow(1 + (own[k] - least) / spread / 4, -4));
  });
  return descriptors;
}

}  // namespace

double local_correlation_cost(const DeformedPair& pair, const Coefficients& start, const Coefficients& coefficients) {
  const Int3 size = pair.fixed_size, windows{(size.x + 1) / 2, (size.y + 1) / 2, (size.z + 1) / 2};
  const Volume warped = warped_by(pair, coefficients);
  const double fixed_floor = floor_of(pair.fixed, pair.weights),
               moving_floor = floor_of(warped_by(pair, start), pair.weights);
  double cost = 0;
  each_voxel(windows, [&](Int3 window, int64_t) {
    const Vec3 centre = 2 * as_vector(window) + 0.5 * (as_vector(size) + Vec3{1, 1, 1}) - as_vector(windows);
    double w = 0, f = 0, m = 0, ff = 0, mm = 0, fm = 0;
    each_in_window(size, centre, 1.4, [&](int64_t at, double weight) {
      weight *= pair.weights[at];
      const double a = pair.fixed[at], b = warped[at];
      w += weight, f += weight * a, m += weight * b, ff += weight * a * a, mm += weight * b * b, fm += weight * a * b;
    });
    if (w == 0) return;
    const double covariance = std::max(0.0, fm / w - f * m / w / w);
    cost += 8 * w *
            (1 - covariance * covariance / (ff / w - f * f / w / w + fixed_floor) /
                     (mm / w - m * m / w / w + moving_floor));
  });
  return cost;
}

double self_similarity_cost(const DeformedPair& pair, const Coefficients& coefficients) {
  const std::vector<Volume> fixed = described(pair.fixed, pair.fixed_size),
                            moving = described(pair.moving, pair.moving_size);
  const std::vector<Vec3> moved = moved_voxels(pair, coefficients);
  double cost = 0;
  for (size_t at = 0; at < moved.size(); ++at) {
    for (int k = 0; k < 12; ++k)
      cost +=
          2.5 / 12 * pair.weights[at] * std::pow(trilinear(moving[k], pair.moving_size, moved[at]) - fixed[k][at], 2);
  }
  return cost;
}

double penalties(const DeformedPair& pair, const Coefficients& coefficients, double bending, double stretching,
                 double folding) {
  const double spacing = pair.knot_spacing;
  double cost = 0;
  each_voxel(pair.knots, [&](Int3 knot, int64_t) {
    const auto has = [&](int axis, int step) { return knot[axis] + step >= 0 && knot[axis] + step < pair.knots[axis]; };
    const auto change = [&](Int3 from, int axis, int step) {
      return coefficient_at(pair, coefficients, from.with(axis, from[axis] + step)) -
             coefficient_at(pair, coefficients, from);
    };
    const auto squared = [](const Vec3& v) { return dot(v, v); };
    for (int axis = 0; axis < 3; ++axis) {
      if (!has(axis, 1)) continue;
      cost += stretching * spacing * squared(change(knot, axis, 1));
      if (has(axis, -1)) cost += bending / spacing * squared(change(knot, axis, 1) + change(knot, axis, -1));
      if (const int other = (axis + 1) % 3; has(other, 1))
        cost +=
            2 * bending / spacing * squared(change(knot.with(other, knot[other] + 1), axis, 1) - change(knot, axis, 1));
    }
    for (const int side : {-1, 1}) {
      if (!has(0, side) || !has(1, side) || !has(2, side)) continue;
      Mat3 jacobian;
      for (int axis = 0; axis < 3; ++axis)
        jacobian.rows[axis] = jacobian.rows[axis] + side / spacing * change(knot, axis, side);
      cost += folding * std::pow(std::max(0.0, 0.3 - determinant(jacobian)), 2);
    }
  });
  return cost;
}

Vec3 follow_field(const Grid& grid, std::span<const float> shifts, const Vec3& position) {
  const Vec3 index = grid.to_index() * (position - grid.origin);
  const Int3 size{static_cast<int>(grid.size[0]), static_cast<int>(grid.size[1]), static_cast<int>(grid.size[2])};
  Vec3 moved = position;
  for (int axis = 0; axis < 3; ++axis) {
    if (index[axis] < -0.5 || index[axis] >= size[axis] - 0.5) return position;
    moved[axis] += trilinear(shifts.subspan(axis * grid.samples()), size, index);
  }
  return moved;
}

}  // namespace twinvox::reference

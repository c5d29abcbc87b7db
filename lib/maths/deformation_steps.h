#pragma once

#include "maths/matching.h"

// The steps of deformable registration, but for those of maths/self_similarity.h. Both images lie on one lattice of
// cubic voxels, in which shifts are measured. Several volumes in one array follow each other.

namespace twinvox::registration {

/// Samples a level of a pyramid on the lattice.
struct PlaceLevel {
  static constexpr int cost = 16;
  Target level;
  IndexMap to_index;
  float *values, *trust;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    const Float3 index = to_index({1.0F * voxel.x, 1.0F * voxel.y, 1.0F * voxel.z});
    const Float3 confined = CentredGrid{level.size}.confined(index);
    values[offset] = clamped(sample_with_gradient(level.values, level.size, level.basis, confined).value, 0.0F, 1.0F);
    trust[offset] = level.weight_at(index);
  }
};

/// The eight voxels around a position.
struct Cell {
  int offset;
  Float3 fraction;
  Float3 is_free;  ///< 0 along an axis on which the position lies outside, and so cannot change the value.
};

/// The shift of each fixed voxel, which leads into a larger box of the lattice.
struct Shifts {
  Int3 fixed_size, moving_size;
  Float3 corner;  ///< Of the fixed box in the moving one.
  float* values;  ///< Three volumes.

  TWINVOX_HOST_DEVICE Float3 get(int offset) const {
    return {values[offset], values[offset + fixed_size.product()], values[offset + 2 * fixed_size.product()]};
  }
  TWINVOX_HOST_DEVICE void set(int offset, Float3 value) const {
    values[offset] = value.x;
    values[offset + fixed_size.product()] = value.y;
    values[offset + 2 * fixed_size.product()] = value.z;
  }
  TWINVOX_HOST_DEVICE Float3 index(Int3 voxel, int offset) const {
    return Float3{1.0F * voxel.x, 1.0F * voxel.y, 1.0F * voxel.z} + corner + get(offset);
  }
  TWINVOX_HOST_DEVICE Cell cell(Int3 voxel, int offset) const {
    constexpr float short_of_last = 1.001F;  // So that every cell has its upper corners.
    const Float3 wanted = index(voxel, offset);
    const Float3 at{clamped(wanted.x, 0.0F, moving_size.x - short_of_last),
                    clamped(wanted.y, 0.0F, moving_size.y - short_of_last),
                    clamped(wanted.z, 0.0F, moving_size.z - short_of_last)};
    const Int3 low{static_cast<int>(at.x), static_cast<int>(at.y), static_cast<int>(at.z)};
    return {(low.z * moving_size.y + low.y) * moving_size.x + low.x,
            {at.x - low.x, at.y - low.y, at.z - low.z},
            {at.x == wanted.x ? 1.0F : 0.0F, at.y == wanted.y ? 1.0F : 0.0F, at.z == wanted.z ? 1.0F : 0.0F}};
  }
};

/// A fixed voxel counts as far as both it and the place that it is shifted to are trusted.
struct WeighOverlap {
  Shifts shifts;
  const float *fixed_trust, *moving_trust;
  float* weights;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    weights[offset] =
        fixed_trust[offset] * sample_linear(moving_trust, shifts.moving_size, shifts.index(voxel, offset));
  }
};

/// Samples the moving image, and replaces each shift by the slope there. `terms` gets three volumes: the weighted
/// value, its square, and its product with the fixed one.
struct WarpMoving {
  static constexpr int cost = 4;
  Shifts shifts;
  const float *fixed, *moving, *weights;
  float *warped, *terms;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    const Cell cell = shifts.cell(voxel, offset);
    const int row = shifts.moving_size.x, plane = row * shifts.moving_size.y;
    const Blended<Float3> sample = blend_corners(
        cell.fraction, [&](int x, int y, int z) { return moving[cell.offset + x + y * row + z * plane]; });
    const float weight = weights[offset], weighted = weight * sample.value;
    shifts.set(offset, weight * Float3{cell.is_free.x * sample.slope.x, cell.is_free.y * sample.slope.y,
                                       cell.is_free.z * sample.slope.z});
    warped[offset] = sample.value;
    terms[offset] = weighted;
    terms[offset + shifts.fixed_size.product()] = weighted * sample.value;
    terms[offset + 2 * shifts.fixed_size.product()] = weighted * fixed[offset];
  }
};

/// Turns the sums of the terms over each window into the derivatives of its cost by them. The cost is the window's
/// weight times one less the square of its correlation, if that is positive.
struct CorrelateWindow {
  std::int64_t windows;
  const float* fixed_sums;          ///< Of the weights, the weighted values, and their squares.
  float fixed_floor, moving_floor;  ///< Are added to the variances, so that noise alone counts for little.
  float sign;                       ///< −1 measures how far the images are each other's negatives.
  float *sums, *costs;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const float weight = fixed_sums[at], share = 1 / (weight + 1e-12F);
    const float fixed_mean = share * fixed_sums[at + windows], moving_mean = share * sums[at];
    const float fixed_variance = share * fixed_sums[at + 2 * windows] - fixed_mean * fixed_mean + fixed_floor;
    const float moving_variance = share * sums[at + windows] - moving_mean * moving_mean + moving_floor;
    const float signed_covariance = sign * (share * sums[at + 2 * windows] - fixed_mean * moving_mean);
    const float covariance = 0.5F * (signed_covariance + std::fabs(signed_covariance));
    const float ratio = covariance / (fixed_variance * moving_variance), squared = ratio * covariance;
    const float by_product = -2 * sign * ratio, by_square = squared / moving_variance;
    costs[at] = weight * (1 - squared);
    sums[at] = -fixed_mean * by_product - 2 * moving_mean * by_square;
    sums[at + windows] = by_square;
    sums[at + 2 * windows] = by_product;
  }
};

/// Turns the slopes that WarpMoving has left into the derivatives of the cost by the shifts.
struct CorrelationGradient {
  Shifts slopes;
  const float *fixed, *warped, *by_terms;
  float scale;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int offset) const {
    const std::int64_t voxels = slopes.fixed_size.product();
    const float by_value = by_terms[offset] + 2 * warped[offset] * by_terms[offset + voxels] +
                           fixed[offset] * by_terms[offset + 2 * voxels];
    slopes.set(offset, scale * by_value * slopes.get(offset));
  }
};

/// A penalty on the knots at which a spline comes near to folding. Each knot has two tetrahedra: one with its three
/// neighbours ahead, and one with those behind.
struct FoldPenalty {
  Int3 size;
  const float* coefficients;  ///< Three volumes.
  float per_spacing;
  float least;  ///< The determinant below which it starts.

  struct Tetrahedron {
    Float3 edges[3];  ///< The columns of the Jacobian matrix.
    float shortfall = 0;

    TWINVOX_HOST_DEVICE Float3 cofactor(int axis) const { return cross(edges[(axis + 1) % 3], edges[(axis + 2) % 3]); }
  };

  /// `side` is 1 or −1.
  TWINVOX_HOST_DEVICE Tetrahedron at(Int3 knot, int side) const {
    Tetrahedron found;
    const int first = side > 0 ? 0 : 1;
    if (knot.x < first || knot.y < first || knot.z < first || knot.x + 1 >= size.x + first ||
        knot.y + 1 >= size.y + first || knot.z + 1 >= size.z + first)
      return found;
    const float* own = coefficients + offset_of(knot, size);
    const std::int64_t knots = size.product();
    TWINVOX_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const float* other = own + side * stride_of(axis, size);
      found.edges[axis] =
          Float3{axis == 0 ? 1.0F : 0.0F, axis == 1 ? 1.0F : 0.0F, axis == 2 ? 1.0F : 0.0F} +
          side * per_spacing * Float3{other[0] - own[0], other[knots] - own[knots], other[2 * knots] - own[2 * knots]};
    }
    const float shortfall = least - dot(found.edges[0], found.cofactor(0));
    found.shortfall = shortfall > 0 ? shortfall : 0;
    return found;
  }
};

struct SumFolds {
  static constexpr int sums = 1;
  FoldPenalty penalty;

  TWINVOX_HOST_DEVICE void operator()(Int3 knot, int /*offset*/, float* sum) const {
    const float ahead = penalty.at(knot, 1).shortfall, behind = penalty.at(knot, -1).shortfall;
    *sum += ahead * ahead + behind * behind;
  }
};

/// Adds `weight` times the gradient of that sum.
struct AddFoldGradient {
  static constexpr int cost = 16;
  FoldPenalty penalty;
  float weight;
  float* gradient;

  TWINVOX_HOST_DEVICE void operator()(Int3 knot, int offset) const {
    Float3 sum;
    for (int side = -1; side <= 1; side += 2) {
      const FoldPenalty::Tetrahedron own = penalty.at(knot, side);
      TWINVOX_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        const FoldPenalty::Tetrahedron other = penalty.at(knot.with(axis, knot[axis] - side), side);
        sum = sum + side * (own.shortfall * own.cofactor(axis) - other.shortfall * other.cofactor(axis));
      }
    }
    const float scale = 2 * weight * penalty.per_spacing;
    gradient[offset] += scale * sum.x;
    gradient[offset + penalty.size.product()] += scale * sum.y;
    gradient[offset + 2 * penalty.size.product()] += scale * sum.z;
  }
};

}  // namespace twinvox::registration

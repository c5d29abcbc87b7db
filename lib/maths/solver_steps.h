#pragma once

#include "maths/vector_steps.h"

// The work of SART and of conjugate gradients at one voxel or pixel. A step that returns a number is summed.

namespace twinvox {

/// How far each measured pixel counts.
struct PixelWeights {
  const float* columns;  ///< One row for each view. Either may be null.
  const float* pixels;
  std::int64_t width, view_pixels;

  TWINVOX_HOST_DEVICE float operator()(std::int64_t at) const {
    const float own = pixels == nullptr ? 1 : pixels[at];
    if (columns == nullptr) return own;
    // Dividing whole numbers would take longer than all the rest of a step.
    const auto quotient = [middle = static_cast<double>(at) + 0.5](double inverse) {
      return static_cast<std::int64_t>(middle * inverse);
    };
    return columns[at + (quotient(per_view) - quotient(per_row)) * width] * own;
  }

  double per_row = 1 / static_cast<double>(width), per_view = 1 / static_cast<double>(view_pixels);
};

/// The quadratic that touches the penalties at a volume and lies nowhere below them: the lagged diffusivity of Vogel
/// and Oman (1996).
struct PenaltyBound {
  std::int64_t size[3];
  double tikhonov;
  const float* local;  ///< Multiplies the penalties; may be null.
  float* diffusivity;  ///< Of each voxel's differences; null if they cost nothing.

  TWINVOX_HOST_DEVICE double share(std::int64_t at) const { return local == nullptr ? 1 : local[at]; }

  /// Calls `visit(stride, has_before, has_after)` for each axis.
  template <typename Visit>
  TWINVOX_HOST_DEVICE void each_axis(std::int64_t at, Visit visit) const {
    const std::int64_t row = at / size[0], x = at - row * size[0], z = row / size[1], y = row - z * size[1];
    visit(1, x > 0, x + 1 < size[0]);
    visit(size[0], y > 0, y + 1 < size[1]);
    visit(size[0] * size[1], z > 0, z + 1 < size[2]);
  }

  TWINVOX_HOST_DEVICE double squared_slope(const float* volume, std::int64_t at) const {
    double sum = 0;
    each_axis(at, [&](std::int64_t stride, bool /*has_before*/, bool has_after) {
      const double difference = has_after ? volume[at + stride] - volume[at] : 0;
      sum += difference * difference;
    });
    return sum;
  }

  TWINVOX_HOST_DEVICE double gradient(const float* volume, std::int64_t at) const {
    double sum = tikhonov * share(at) * volume[at];
    if (diffusivity == nullptr) return sum;
    each_axis(at, [&](std::int64_t stride, bool has_before, bool has_after) {
      if (has_before) sum += diffusivity[at - stride] * (volume[at] - volume[at - stride]);
      if (has_after) sum += diffusivity[at] * (volume[at] - volume[at + stride]);
    });
    return sum;
  }
};

struct FindDiffusivity {
  PenaltyBound bound;
  double laplacian, variation, smoothing;
  const float* volume;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const double slope = std::sqrt(bound.squared_slope(volume, at) + smoothing * smoothing);
    bound.diffusivity[at] = static_cast<float>(bound.share(at) * (laplacian + variation / slope));
  }
};

struct WeighMisfit {
  PixelWeights weights;
  const float *projected, *measured;  ///< The second may be null, for zeros.
  float* misfit;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    misfit[at] = weights(at) * (projected[at] - (measured == nullptr ? 0 : measured[at]));
  }
};

/// Adds Tikhonov's term, and a Laplacian with its own weight on each axis, and confines the sum to the mask.
struct AddQuadraticPenalties {
  PenaltyBound bound;
  double laplacian[3];
  const float *volume, *mask;
  float* result;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    double sum = result[at] + bound.gradient(volume, at);
    int axis = 0;
    bound.each_axis(at, [&](std::int64_t stride, bool has_before, bool has_after) {
      const double weight = laplacian[axis++];
      if (has_before) sum += weight * bound.share(at - stride) * (volume[at] - volume[at - stride]);
      if (has_after) sum += weight * bound.share(at) * (volume[at] - volume[at + stride]);
    });
    result[at] = mask == nullptr || mask[at] != 0 ? static_cast<float>(sum) : 0;
  }
};

/// Adds the penalties to the gradient and confines it to the mask.
struct CompleteGradient {
  PenaltyBound bound;
  const float *volume, *mask;
  float* gradient;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const bool is_free = mask == nullptr || mask[at] != 0;
    gradient[at] = is_free ? gradient[at] + static_cast<float>(bound.gradient(volume, at)) : 0;
  }
};

/// The gradient less a share of the first one.
struct GradientRest {
  double share;
  const float *gradient, *first;

  TWINVOX_HOST_DEVICE double at(std::int64_t index) const { return gradient[index] - share * first[index]; }
};

/// Polak and Ribière's numerator.
struct GradientGain {
  GradientRest rest;
  const float* before;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const { return rest.at(at) * (rest.at(at) - before[at]); }
};

/// Sums the cost's slope along the new direction.
struct UpdateDirection {
  GradientRest rest;
  double beta;
  float *before, *direction;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const {
    const double given = rest.gradient[at], own = rest.at(at);
    const auto next = static_cast<float>(beta * direction[at] - own);
    before[at] = static_cast<float>(own);
    direction[at] = next;
    return given * next;
  }
};

struct PenaltyCurvature {
  PenaltyBound bound;
  const float* direction;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const {
    return bound.tikhonov * bound.share(at) * direction[at] * direction[at] +
           (bound.diffusivity == nullptr ? 0 : bound.diffusivity[at] * bound.squared_slope(direction, at));
  }
};

struct MisfitCurvature {
  PixelWeights weights;
  const float* projected;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const {
    return double{weights(at)} * projected[at] * projected[at];
  }
};

/// Turns a subset's projections into what they lack, per unit of length, and makes as many ones.
struct SpreadableMisfit {
  PixelWeights weights;
  std::int64_t first_pixel;
  double least_divisor;
  const float *measured, *lengths;
  float *projected, *ones;  ///< The second may be the lengths.

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const float difference = weights(first_pixel + at) * (measured[first_pixel + at] - projected[at]);
    projected[at] = lengths[at] > least_divisor ? difference / lengths[at] : 0;
    ones[at] = 1;
  }
};

struct RelaxVoxel {
  double relaxation, least_divisor;
  bool positive;
  const float *change, *coverage;
  float* volume;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    if (coverage[at] > least_divisor) volume[at] += static_cast<float>(relaxation * change[at] / coverage[at]);
    if (positive && volume[at] < 0) volume[at] = 0;
  }
};

/// After the update, moves the volume on to where the next subset will look.
struct RelaxWithMomentum {
  RelaxVoxel relax;
  float momentum;
  float *updated, *velocity;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    relax(at);
    const float value = relax.volume[at];
    velocity[at] = momentum * (value - updated[at]);
    updated[at] = value;
    relax.volume[at] = value + velocity[at];
  }
};

}  // namespace twinvox

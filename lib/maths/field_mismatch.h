#pragma once

#include "maths/epi_warp.h"
#include "maths/loop_hints.h"

// How far corrected volumes differ, and how that changes with the field and the poses: the work at one point.
// The field comes in channels: its value in Hz, then its slope along each axis that encodes phase.

namespace twinvox {

/// What is kept of each corrected volume at each point, plane by plane.
struct CorrectedPlanes {
  enum Plane { value, by_field, by_slope, seen, by_shift, still_planes = by_shift, moving_planes = by_shift + 3 };

  float* data = nullptr;
  std::int64_t points = 0;
  int planes = 0, volumes = 0;
  const int* slope_channels = nullptr;  ///< One for each volume.

  TWINVOX_HOST_DEVICE float& at(int volume, int plane, int point) const {
    return data[(std::int64_t{volume} * planes + plane) * points + point];
  }
  TWINVOX_HOST_DEVICE float by_channel(int volume, int channel, int point) const {
    const float slope = at(volume, by_slope, point);
    return channel == 0 ? at(volume, by_field, point) : channel == slope_channels[volume] ? slope : 0;
  }
  TWINVOX_HOST_DEVICE Float3 three(int volume, int first, int point) const {
    return {at(volume, first, point), at(volume, first + 1, point), at(volume, first + 2, point)};
  }
  TWINVOX_HOST_DEVICE void set_three(int volume, int first, int point, Float3 values) const {
    at(volume, first, point) = values.x;
    at(volume, first + 1, point) = values.y;
    at(volume, first + 2, point) = values.z;
  }
};

/// Leaves in the first three planes where the volume recorded the point. This half of the work vectorises.
struct LocatePoint {
  CentredGrid grid, points;
  EpiWarp warp;
  const float* field;
  CorrectedPlanes out;
  int volume;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int point) const {
    const Float3 index =
        grid.index(warp.to_scanner(points.position(voxel)) + (warp.mm_per_hz * field[point]) * warp.along);
    out.set_three(volume, 0, point, folded(index, warp, grid, true));
    // Fading out, so that the cost does not jump as a slice leaves the field of view.
    out.at(volume, CorrectedPlanes::seen, point) =
        clamped(1 - 2 * grid.excess(index, Float3{1, 1, 1} - warp.along), 0.0F, 1.0F);
  }
};

/// Follows LocatePoint.
struct CorrectPoint {
  CentredGrid grid;
  SplineBasis basis;
  EpiWarp warp;
  const float *coefficients, *slope;
  CorrectedPlanes out;
  int volume;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int point) const {
    const float jacobian = 1 + warp.mm_per_hz * slope[point];
    const SplineSample sample = sample_with_gradient(coefficients, grid.size, basis, out.three(volume, 0, point));
    const Float3 per_mm =
        jacobian * Float3{sample.gradient.x * (1 / grid.spacing.x), sample.gradient.y * (1 / grid.spacing.y),
                          sample.gradient.z * (1 / grid.spacing.z)};
    out.at(volume, CorrectedPlanes::value, point) = jacobian * sample.value;
    out.at(volume, CorrectedPlanes::by_field, point) = warp.mm_per_hz * dot(per_mm, warp.along);
    out.at(volume, CorrectedPlanes::by_slope, point) = warp.mm_per_hz * sample.value;
    if (out.planes == CorrectedPlanes::still_planes) return;
    out.set_three(volume, CorrectedPlanes::by_shift, point, -1 * warp.rotated_back(per_mm));
  }
};

/// Keeps the mean of the volumes and the point's weight, and adds the mismatch and that weight to the sums.
struct ComparePoint {
  static constexpr int sums = 2;
  CorrectedPlanes in;
  float *means, *weights;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int point, float* sum) const {
    float mean = 0, weight = 1, squares = 0;
    for (int n = 0; n < in.volumes; ++n) {
      mean += in.at(n, CorrectedPlanes::value, point);
      weight = clamped(in.at(n, CorrectedPlanes::seen, point), 0.0F, weight);
    }
    mean /= in.volumes;
    for (int n = 0; n < in.volumes; ++n) {
      const float residual = in.at(n, CorrectedPlanes::value, point) - mean;
      squares += residual * residual;
    }
    means[point] = mean;
    weights[point] = weight;
    sum[0] += weight * squares;
    sum[1] += weight;
  }
};

/// The plane that holds an entry of a symmetric matrix over the channels. The diagonal comes first.
TWINVOX_HOST_DEVICE constexpr int hessian_plane(int a, int b, int channels) {
  const int high = a > b ? a : b, low = a + b - high;
  return a == b ? a : channels + high * (high - 1) / 2 + low;
}

/// The point's share of the gradient and of the Gauss-Newton matrix, over the channels.
template <int channels>
struct LinearisePoint {
  CorrectedPlanes in;
  const float *means, *weights;
  float *mean_derivatives, *gradient, *hessian;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int point) const {
    float mean[channels] = {}, rhs[channels] = {}, products[channels][channels] = {};
    for (int n = 0; n < in.volumes; ++n) {
      for (int a = 0; a < channels; ++a) mean[a] += in.by_channel(n, a, point) * (1.0F / in.volumes);
    }
    for (int n = 0; n < in.volumes; ++n) {
      const float residual = in.at(n, CorrectedPlanes::value, point) - means[point];
      float centred[channels];
      for (int a = 0; a < channels; ++a) {
        centred[a] = in.by_channel(n, a, point) - mean[a];
        rhs[a] += centred[a] * residual;
        for (int b = 0; b <= a; ++b) products[a][b] += centred[a] * centred[b];
      }
    }
    for (int a = 0; a < channels; ++a) {
      mean_derivatives[a * in.points + point] = mean[a];
      gradient[a * in.points + point] = weights[point] * rhs[a];
      for (int b = 0; b <= a; ++b) {
        hessian[hessian_plane(a, b, channels) * in.points + point] = weights[point] * products[a][b];
      }
    }
  }
};

/// Multiplies the channels by the point's matrix, in place.
template <int channels>
struct WeighPoint {
  const float* hessian;
  float* field;
  std::int64_t points;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int point) const {
    float weighed[channels] = {};
    TWINVOX_UNROLL
    for (int a = 0; a < channels; ++a) {
      TWINVOX_UNROLL
      for (int b = 0; b < channels; ++b) {
        weighed[a] += hessian[hessian_plane(a, b, channels) * points + point] * field[b * points + point];
      }
    }
    TWINVOX_UNROLL
    for (int a = 0; a < channels; ++a) field[a * points + point] = weighed[a];
  }
};

/// One volume's rigid movements. Rotations are about `pivot`.
struct MovingVolume {
  int volume;
  Float3 pivot;
};

/// The point's share of the matrix entry between one pose parameter and one channel.
struct CouplePoint {
  CorrectedPlanes in;
  CentredGrid points;
  MovingVolume moving;
  Float3 shift, rotation;
  const float *weights, *derivative, *mean_derivative;
  float own_share;  ///< Zero for the slope along an axis that is not the volume's.
  float* out;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int point) const {
    const Float3 moved = shift + cross(rotation, points.position(voxel) - moving.pivot);
    out[point] = weights[point] * (own_share * derivative[point] - mean_derivative[point]) *
                 dot(in.three(moving.volume, CorrectedPlanes::by_shift, point), moved);
  }
};

/// Sums the products of two volumes' derivatives by their poses, then those of the first's with its residual.
struct PoseProducts {
  static constexpr int sums = 7 * 6;
  CorrectedPlanes in;
  CentredGrid points;
  MovingVolume first, second;
  const float *means, *weights;

  TWINVOX_HOST_DEVICE void derivatives(const MovingVolume& moving, Int3 voxel, int point, float* six) const {
    const Float3 shift = in.three(moving.volume, CorrectedPlanes::by_shift, point);
    const Float3 rotation = cross(points.position(voxel) - moving.pivot, shift);
    const float values[6] = {shift.x, shift.y, shift.z, rotation.x, rotation.y, rotation.z};
    for (int k = 0; k < 6; ++k) six[k] = values[k];
  }

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int point, float* sum) const {
    float left[6], right[7];
    derivatives(first, voxel, point, left);
    derivatives(second, voxel, point, right);
    right[6] = in.at(first.volume, CorrectedPlanes::value, point) - means[point];
    TWINVOX_UNROLL
    for (int b = 0; b < 7; ++b) {
      TWINVOX_UNROLL
      for (int a = 0; a < 6; ++a) sum[b * 6 + a] += left[a] * (weights[point] * right[b]);
    }
  }
};

}  // namespace twinvox

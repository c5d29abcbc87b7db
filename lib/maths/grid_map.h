#pragma once

#include "maths/spline.h"

namespace twinvox::registration {

enum class Interpolation { nearest, linear, spline };

/// An index in fixed point, so that both backends pick the same neighbours and the same voxels at the faces.
struct ExactIndex {
  static constexpr int fraction_bits = 32;
  std::int64_t x = 0, y = 0, z = 0;

  /// Halves round up, as in ITK, even if rounding has left them a little short.
  TWINVOX_HOST_DEVICE Int3 nearest() const {
    constexpr std::int64_t half = (std::int64_t{1} << (fraction_bits - 1)) + (1 << 11);
    return {static_cast<int>((x + half) >> fraction_bits), static_cast<int>((y + half) >> fraction_bits),
            static_cast<int>((z + half) >> fraction_bits)};
  }
  TWINVOX_HOST_DEVICE Float3 rounded() const {
    return 0x1p-32F * Float3{static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)};
  }
};

/// From the voxels of one grid to indices of another.
struct GridMap {
  ExactIndex origin, steps[3];

  TWINVOX_HOST_DEVICE ExactIndex operator()(Int3 at) const {
    return {origin.x + at.x * steps[0].x + at.y * steps[1].x + at.z * steps[2].x,
            origin.y + at.x * steps[0].y + at.y * steps[1].y + at.z * steps[2].y,
            origin.z + at.x * steps[0].z + at.y * steps[1].z + at.z * steps[2].z};
  }
};

TWINVOX_HOST_DEVICE bool lies_within(Int3 voxel, Int3 size) {
  return voxel.x >= 0 && voxel.x < size.x && voxel.y >= 0 && voxel.y < size.y && voxel.z >= 0 && voxel.z < size.z;
}

/// `values` are a spline's coefficients if that is the interpolation.
TWINVOX_HOST_DEVICE float interpolated(const float* values, Int3 size, Interpolation interpolation,
                                       const SplineBasis& basis, float fill, Int3 nearest, Float3 index) {
  return !lies_within(nearest, size)               ? fill
         : interpolation == Interpolation::nearest ? values[offset_of(nearest, size)]
         : interpolation == Interpolation::linear  ? sample_linear(values, size, index)
                                                   : sample_spline(values, size, basis, index);
}

}  // namespace twinvox::registration

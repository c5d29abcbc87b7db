#pragma once

#include "maths/epi_warp.h"

namespace twinvox {

/// Corrects an acquired volume onto any grid, with one interpolation.
struct CorrectOntoGrid {
  static constexpr int cost = 64;

  CentredGrid from, to;
  EpiWarp placing;  ///< Only its pose counts, which leads from a position of `to` to the reference.
  EpiWarp warp;
  bool periodic;
  SplineBasis basis;
  const float* coefficients;  ///< Of the acquired volume's spline.
  const float*
      field;  ///< On `to`, as susceptibility_at() reads it, with the gradient along the reference's axes. May be null.
  const std::uint8_t* wanted;  ///< On `to`. The other voxels become zero.
  const float* remainder;      ///< The coefficients of a spline on the reference's grid, to add. May be null.
  bool subtracts;              ///< Whether to take the result from what `out` holds.
  float* out;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    if (wanted[offset] == 0) {
      out[offset] = 0;
      return;
    }
    const Float3 reference = placing.to_scanner(to.position(voxel));
    const Recorded recorded =
        recorded_from(warp, from, reference, field == nullptr ? Sloped{} : susceptibility_at(field, offset, to, warp));
    float value =
        recorded.jacobian * sample_spline(coefficients, from.size, basis, folded(recorded.index, warp, from, periodic));
    if (remainder != nullptr) value += sample_spline(remainder, from.size, basis, from.confined(from.index(reference)));
    out[offset] = subtracts ? out[offset] - value : value;
  }
};

}  // namespace twinvox

#pragma once

#include "maths/centred_grid.h"

// The roughness of a grid of spline coefficients, from their differences. With the Laplacian L whose edges are free,
// the squared slopes sum to cᵀLc. The squared second differences sum to cᵀL²c less L's own rows at the edges, so that
// a field may leave the image at any slope.

namespace twinvox {

/// A coefficient less each neighbour along one axis, or zero where it has none.
struct Steps {
  float back, forth;
};

/// One at `place` and zero elsewhere. g++ vectorises a product with it, and no choice by a comparison.
TWINVOX_HOST_DEVICE float one_at(int place, int at) {
  const float slope = 1 - std::fabs(static_cast<float>(at - place));
  return 0.5F * (slope + std::fabs(slope));
}

/// Reads one value before the array and one after it, which must be finite.
template <int axis>
TWINVOX_HOST_DEVICE Steps steps_at(const float* values, Int3 size, Int3 knot, int offset) {
  const float* at = values + offset;
  if constexpr (axis == 0) {
    return {(1 - one_at(0, knot.x)) * (*at - at[-1]), (1 - one_at(size.x - 1, knot.x)) * (*at - at[1])};
  } else {
    const std::int64_t stride = stride_of(axis, size);
    return {*at - at[-stride * (knot[axis] > 0)], *at - at[stride * (knot[axis] + 1 < size[axis])]};
  }
}

struct RoughnessStencil {
  Int3 size;
  Float3 per_mm2;

  TWINVOX_HOST_DEVICE float laplacian(const float* values, Int3 knot, int offset) const {
    const Steps x = steps_at<0>(values, size, knot, offset), y = steps_at<1>(values, size, knot, offset),
                z = steps_at<2>(values, size, knot, offset);
    return dot(per_mm2, {x.back + x.forth, y.back + y.forth, z.back + z.forth});
  }

  template <int axis>
  TWINVOX_HOST_DEVICE float edge_rows(const float* values, Int3 knot, int offset) const {
    const Steps steps = steps_at<axis>(values, size, knot, offset);
    const int at = knot[axis], last = size[axis] - 1;
    return (one_at(1, at) + one_at(last, at)) * steps.back + (one_at(0, at) + one_at(last - 1, at)) * steps.forth;
  }
};

struct LaplacianOfKnots {
  RoughnessStencil stencil;
  const float* values;
  float* out;

  TWINVOX_HOST_DEVICE void operator()(Int3 knot, int offset) const {
    out[offset] = stencil.laplacian(values, knot, offset);
  }
};

/// Adds to `out` multiples of the values, and of their products with the matrices of membrane and of bending energy.
struct AddRoughness {
  RoughnessStencil stencil;
  const float *values, *laplacians;
  float damping, slope_weight, bending_weight;
  float* out;

  TWINVOX_HOST_DEVICE void operator()(Int3 knot, int offset) const {
    const Float3 w = stencil.per_mm2;
    const float edges = w.x * w.x * stencil.edge_rows<0>(values, knot, offset) +
                        w.y * w.y * stencil.edge_rows<1>(values, knot, offset) +
                        w.z * w.z * stencil.edge_rows<2>(values, knot, offset);
    out[offset] += damping * values[offset] + slope_weight * laplacians[offset] +
                   bending_weight * (stencil.laplacian(laplacians, knot, offset) - edges);
  }
};

}  // namespace twinvox

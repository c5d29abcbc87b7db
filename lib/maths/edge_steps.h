#pragma once

#include <cfloat>

#include "maths/centred_grid.h"

// The work at one voxel of the methods that keep edges: SART's denoising, and penalised weighted least squares.

namespace twinvox {

/// For steps that run over some slices of a volume, which may have more voxels than such a step can count.
struct Neighbours {
  Int3 size;  ///< Of the whole volume.
  int first_slice = 0;

  TWINVOX_HOST_DEVICE std::int64_t place(int offset) const { return first_slice * stride_of(2, size) + offset; }

  /// Calls `visit(axis, stride, has_before, has_after)` for each axis.
  template <typename Visit>
  TWINVOX_HOST_DEVICE void each_axis(Int3 voxel, Visit visit) const {
    visit(0, std::int64_t{1}, voxel.x > 0, voxel.x + 1 < size.x);
    visit(1, stride_of(1, size), voxel.y > 0, voxel.y + 1 < size.y);
    visit(2, stride_of(2, size), first_slice + voxel.z > 0, first_slice + voxel.z + 1 < size.z);
  }
};

/// A projected gradient step on the dual of the total variation: a flow from each voxel to its next neighbours, no
/// longer than the weight.
struct StepFlows {
  Neighbours around;
  float weight;
  const float* volume;
  float* flows[3];

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    constexpr float longest_stable_step = 1.0F / 6;
    const std::int64_t at = around.place(offset);
    float flow[3], square = 0;
    around.each_axis(voxel, [&](int axis, std::int64_t stride, bool /*has_before*/, bool has_after) {
      flow[axis] = has_after ? flows[axis][at] + longest_stable_step * (volume[at] - volume[at + stride]) : 0;
      square += flow[axis] * flow[axis];
    });
    const float length = std::sqrt(square), scale = length > weight ? weight / length : 1;
    for (int axis = 0; axis < 3; ++axis) flows[axis][at] = scale * flow[axis];
  }
};

struct ApplyFlows {
  Neighbours around;
  float least;
  const float *given, *flows[3];
  float* volume;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    const std::int64_t at = around.place(offset);
    float value = given[at];
    around.each_axis(voxel, [&](int axis, std::int64_t stride, bool has_before, bool /*has_after*/) {
      value += (has_before ? flows[axis][at - stride] : 0) - flows[axis][at];
    });
    volume[at] = value < least ? least : value;
  }
};

/// The prior is the sum of strength × noise² × √(information × |∇x|² / noise² + corner²), where `information` is
/// noise² over the variance with which the data give a voxel. This finds the curvature, for each voxel's differences,
/// of the parabola that touches it and lies nowhere below it (Huber 1981).
struct FindEdgeCurvature {
  Neighbours around;
  float axis_weights[3];  ///< Of the squared differences, for voxels that are no cubes.
  float strength, per_noise, corner;
  const float *information, *volume;
  float* curvature;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    const std::int64_t at = around.place(offset);
    float square = 0;
    around.each_axis(voxel, [&](int axis, std::int64_t stride, bool /*has_before*/, bool has_after) {
      const float difference = has_after ? (volume[at + stride] - volume[at]) * per_noise : 0;
      square += axis_weights[axis] * difference * difference;
    });
    curvature[at] = strength * information[at] / std::sqrt(information[at] * square + corner * corner);
  }
};

/// The change that takes a voxel to the least, not below zero, of a separable bound on the augmented Lagrangian.
struct FindVoxelChange {
  Neighbours around;
  float axis_weights[3];
  float rho;
  const float *volume, *data_curvature, *edge_curvature, *mean_gradient, *relaxed_gradient;
  float* change;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    const std::int64_t at = around.place(offset);
    float slope = rho * relaxed_gradient[at] + (1 - rho) * mean_gradient[at], curvature = rho * data_curvature[at];
    around.each_axis(voxel, [&](int axis, std::int64_t stride, bool has_before, bool has_after) {
      const float before = has_before ? axis_weights[axis] * edge_curvature[at - stride] : 0;
      const float after = has_after ? axis_weights[axis] * edge_curvature[at] : 0;
      slope += before * (volume[at] - (has_before ? volume[at - stride] : 0)) +
               after * (volume[at] - (has_after ? volume[at + stride] : 0));
      curvature += 2 * (before + after);
    });
    const float step = -slope / (curvature > FLT_MIN ? curvature : FLT_MIN);
    // A voxel that no ray meets is air.
    change[at] = step > -volume[at] && data_curvature[at] > 0 ? step : -volume[at];
  }
};

struct ChangeVoxel {
  const float *change, *data_curvature;
  float *volume, *relaxed_gradient;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    volume[at] += change[at];
    relaxed_gradient[at] += data_curvature[at] * change[at];
  }
};

/// Takes in a subset's gradient, which `scale` makes stand for all the views.
struct AverageGradients {
  float rho, relaxation, scale;
  const float* gradient;
  float *mean_gradient, *relaxed_gradient;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const float fresh = relaxation * scale * gradient[at];
    mean_gradient[at] = (rho * (fresh + (1 - relaxation) * mean_gradient[at]) + mean_gradient[at]) / (rho + 1);
    relaxed_gradient[at] = fresh + (1 - relaxation) * relaxed_gradient[at];
  }
};

/// Turns projections into their weighted misfit, and sums its weighted squares in the object's shadow.
struct SumWeightedMisfit {
  float shadow;  ///< The least line integral there.
  const float *weights, *measured;
  float* projected;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const {
    const float misfit = projected[at] - measured[at];
    projected[at] = weights[at] * misfit;
    return measured[at] > shadow ? double{misfit} * projected[at] : 0;
  }
};

}  // namespace twinvox

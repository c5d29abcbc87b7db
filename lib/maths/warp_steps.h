#pragma once

#include "core/affine.h"
#include "maths/grid_map.h"

// Positions on their way through transforms and displacement fields. They are doubles, so that both backends pick the
// same nearest neighbours.

namespace twinvox::registration {

/// Shifts in mm along x, y and z, as three volumes.
struct FieldView {
  Int3 size;
  Affine to_index;
  const float* shifts;

  /// As in ITK, a field ends half a voxel beyond its outermost centres.
  TWINVOX_HOST_DEVICE bool covers(const Vec3& index) const {
    return index.x >= -0.5 && index.y >= -0.5 && index.z >= -0.5 && index.x < size.x - 0.5 && index.y < size.y - 0.5 &&
           index.z < size.z - 0.5;
  }

  struct Sample {
    Vec3 shift;
    Mat3 slopes;  ///< Each row is that of a component, by the indices.
  };

  /// Trilinear, and constant beyond the outermost centres.
  TWINVOX_HOST_DEVICE Sample at(const Vec3& index) const {
    Vec3 t;
    std::int64_t first = 0, steps[3];
    TWINVOX_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const double within = clamped(index[axis], 0.0, size[axis] - 1.0);
      const int low = static_cast<int>(within);
      t[axis] = within - low;
      first += low * stride_of(axis, size);
      steps[axis] = low + 1 < size[axis] && within == index[axis] ? stride_of(axis, size) : 0;
    }
    Sample sample;
    TWINVOX_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const float* corner = shifts + axis * size.product() + first;
      const auto blended = blend_corners(
          t, [&](int x, int y, int z) { return double{corner[x * steps[0] + y * steps[1] + z * steps[2]]}; });
      sample.shift[axis] = blended.value;
      sample.slopes.rows[axis] = blended.slope;
    }
    return sample;
  }
};

struct PlaceVoxels {
  Affine to_position;
  Vec3* positions;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    positions[offset] = to_position({1.0 * voxel.x, 1.0 * voxel.y, 1.0 * voxel.z});
  }
};

struct FollowAffine {
  Affine transform;
  Vec3* positions;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const { positions[at] = transform(positions[at]); }
};

/// Beyond the field nothing moves, as in ITK.
struct FollowField {
  FieldView field;
  Vec3* positions;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const Vec3 index = field.to_index(positions[at]);
    if (field.covers(index)) positions[at] = positions[at] + field.at(index).shift;
  }
};

/// Solves p + shift(p) = q by Newton's method, and halves a step that does not come closer.
struct FollowFieldBack {
  static constexpr int most_evaluations = 100;
  FieldView field;
  Affine to_position;
  /// From q to the index at which the field's overall affine transform would have it. That transform also continues the
  /// field beyond its outermost centres, so that every position has an answer.
  Affine to_guess;
  Mat3 trend;  ///< The slopes of the shift in it.
  double tolerance_mm;
  Vec3* positions;

  struct Solution {
    Vec3 position;
    double residual_mm;
  };

  TWINVOX_HOST_DEVICE Solution solve(const Vec3& target) const {
    Vec3 best = to_guess(target), step;
    double least = INFINITY;
    for (int evaluation = 0; evaluation < most_evaluations && least > tolerance_mm; ++evaluation) {
      const Vec3 index = best + step;
      const FieldView::Sample sample = field.at(index);
      Vec3 error = to_position(index) + sample.shift - target, columns[3];
      TWINVOX_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        const double beyond = index[axis] - clamped(index[axis], 0.0, field.size[axis] - 1.0);
        error = error + beyond * trend.column(axis);
        columns[axis] = to_position.matrix.column(axis) + (beyond != 0 ? trend : sample.slopes).column(axis);
      }
      const double distance = norm(error);
      if (!(distance < least)) {
        step = 0.5 * step;
        continue;
      }
      best = index;
      least = distance;
      // Cramer's rule. Where the field folds, only its overall transform points the way.
      const double volume = dot(columns[0], cross(columns[1], columns[2]));
      step = volume * determinant(to_guess.matrix) > 1e-3
                 ? -1 / volume *
                       Vec3{dot(error, cross(columns[1], columns[2])), dot(error, cross(columns[2], columns[0])),
                            dot(error, cross(columns[0], columns[1]))}
                 : -1 * (to_guess.matrix * error);
    }
    return {to_position(best), least};
  }

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const { positions[at] = solve(positions[at]).position; }
};

/// How far each voxel has come along one axis. `start` gives where it began.
struct MeasureShifts {
  const Vec3* positions;
  int axis;
  Linear start;
  float* shifts;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    shifts[offset] = static_cast<float>(positions[offset][axis] - start({1.0 * voxel.x, 1.0 * voxel.y, 1.0 * voxel.z}));
  }
};

/// `values` are a spline's coefficients if that is the interpolation.
struct SampleAtPositions {
  const Vec3* positions;
  Affine to_index;
  Int3 size;
  const float* values;
  Interpolation interpolation;
  SplineBasis basis;
  float fill;
  float* samples;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const Vec3 index = to_index(positions[at]);
    const auto exact = [](double value) { return static_cast<std::int64_t>(0x1p32 * clamped(value, -0x1p29, 0x1p29)); };
    const Int3 nearest = ExactIndex{exact(index.x), exact(index.y), exact(index.z)}.nearest();
    const Float3 rounded{static_cast<float>(index.x), static_cast<float>(index.y), static_cast<float>(index.z)};
    samples[at] = interpolated(values, size, interpolation, basis, fill, nearest, rounded);
  }
};

}  // namespace twinvox::registration

#pragma once

#include "maths/centred_grid.h"

// The steps of preconditioned conjugate gradients, element by element.

namespace twinvox {

struct ClearElement {
  float* values;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int at) const { values[at] = 0; }
};

/// target = keep × target + add × source
struct BlendElement {
  float keep, add;
  const float* source;
  float* target;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int at) const {
    target[at] = keep * target[at] + add * source[at];
  }
};

/// target -= Σ share × row
struct SubtractRows {
  const float *shares, *rows;
  int count;
  std::int64_t length;
  float* target;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int at) const {
    float sum = 0;
    for (int row = 0; row < count; ++row) sum += shares[row] * rows[row * length + at];
    target[at] -= sum;
  }
};

struct AdvanceElement {
  float length;
  const float *direction, *product, *preconditioner;
  float *solution, *residual, *preconditioned;

  TWINVOX_HOST_DEVICE void operator()(Int3 /*voxel*/, int at) const {
    const float left = residual[at] - length * product[at];
    solution[at] += length * direction[at];
    residual[at] = left;
    preconditioned[at] = preconditioner[at] * left;
  }
};

}  // namespace twinvox

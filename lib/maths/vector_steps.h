#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.h"

// Arithmetic on vectors, element by element. A step that returns a number is summed.

namespace twinvox {

struct Fill {
  float value;
  float* out;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const { out[at] = value; }
};

struct Copy {
  const float* from;
  float* to;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const { to[at] = from[at]; }
};

/// Fills a volume of `width` × `height` × any number of voxels from one whose axes lie in another order.
struct GatherStrided {
  const float* from;
  std::int64_t width, height, stride[3];
  float* to;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    const std::int64_t line = at / width, z = line / height;
    to[at] = from[(at - line * width) * stride[0] + (line - z * height) * stride[1] + z * stride[2]];
  }
};

/// y = a x + b y, with products in Scalar.
template <typename Scalar>
struct Combine {
  Scalar a;
  const float* x;
  Scalar b;
  float* y;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    y[at] = static_cast<float>(b * y[at]) + static_cast<float>(a * x[at]);
  }
};

/// y += a x, which unlike Combine is one fused operation, and rounds once.
struct AddScaled {
  float a;
  const float* x;
  float* y;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const { y[at] += a * x[at]; }
};

struct Multiply {
  const float *x, *y;
  float* out;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const { out[at] = x[at] * y[at]; }
};

/// target -= Σ share × row
struct SubtractRows {
  const float *shares, *rows;
  int count;
  std::int64_t length;
  float* target;

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    float sum = 0;
    for (int row = 0; row < count; ++row) sum += shares[row] * rows[row * length + at];
    target[at] -= sum;
  }
};

struct Product {
  const float *x, *y;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const { return double{x[at]} * y[at]; }
};

struct Magnitude {
  const float* x;

  TWINVOX_HOST_DEVICE double operator()(std::int64_t at) const { return std::fabs(x[at]); }
};

}  // namespace twinvox

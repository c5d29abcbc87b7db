#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.h"

namespace twinvox {

struct Float3 {
  float x = 0, y = 0, z = 0;
};

TWINVOX_HOST_DEVICE Float3 operator+(Float3 a, Float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
TWINVOX_HOST_DEVICE Float3 operator-(Float3 a, Float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
TWINVOX_HOST_DEVICE Float3 operator*(float k, Float3 a) { return {k * a.x, k * a.y, k * a.z}; }
TWINVOX_HOST_DEVICE float dot(Float3 a, Float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
TWINVOX_HOST_DEVICE Float3 cross(Float3 a, Float3 b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// Written as comparisons, which vectorise and turn a NaN into `low`.
template <typename T>
TWINVOX_HOST_DEVICE T clamped(T value, T low, T high) {
  const T above = value > low ? value : low;
  return above < high ? above : high;
}

struct Int3 {
  int x = 0, y = 0, z = 0;

  TWINVOX_HOST_DEVICE int operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  TWINVOX_HOST_DEVICE Int3 with(int axis, int value) const {
    return {axis == 0 ? value : x, axis == 1 ? value : y, axis == 2 ? value : z};
  }
  TWINVOX_HOST_DEVICE std::int64_t product() const { return std::int64_t{x} * y * z; }
  bool operator==(const Int3&) const = default;
};

/// Where a voxel lies in an array of `size` whose first axis is the fastest.
TWINVOX_HOST_DEVICE std::int64_t offset_of(Int3 voxel, Int3 size) {
  return (std::int64_t{voxel.z} * size.y + voxel.y) * size.x + voxel.x;
}
TWINVOX_HOST_DEVICE std::int64_t stride_of(int axis, Int3 size) { return offset_of(Int3{}.with(axis, 1), size); }
TWINVOX_HOST_DEVICE Int3 voxel_at(std::int64_t offset, Int3 size) {
  const std::int64_t row = offset / size.x;
  return {static_cast<int>(offset - row * size.x), static_cast<int>(row % size.y), static_cast<int>(row / size.y)};
}

/// A grid whose positions are in mm from its centre, along its own axes.
struct CentredGrid {
  Int3 size;
  Float3 spacing{1, 1, 1};

  TWINVOX_HOST_DEVICE std::int64_t voxels() const { return size.product(); }
  TWINVOX_HOST_DEVICE std::int64_t slice_voxels() const { return std::int64_t{size.x} * size.y; }
  TWINVOX_HOST_DEVICE float step(int axis) const { return axis == 0 ? spacing.x : axis == 1 ? spacing.y : spacing.z; }
  TWINVOX_HOST_DEVICE Float3 centre() const { return 0.5F * Float3{size.x - 1.0F, size.y - 1.0F, size.z - 1.0F}; }

  TWINVOX_HOST_DEVICE Float3 position(Int3 voxel) const {
    const Float3 middle = centre();
    return {(voxel.x - middle.x) * spacing.x, (voxel.y - middle.y) * spacing.y, (voxel.z - middle.z) * spacing.z};
  }
  TWINVOX_HOST_DEVICE Float3 index(Float3 mm) const {
    return Float3{mm.x * (1 / spacing.x), mm.y * (1 / spacing.y), mm.z * (1 / spacing.z)} + centre();
  }
  /// How many voxels `index` lies beyond the outermost centres, on the axes whose weight is 1. Negative inside.
  TWINVOX_HOST_DEVICE float excess(Float3 index, Float3 weights = {1, 1, 1}) const {
    const Float3 middle = centre();
    const float x = weights.x * std::fabs(index.x - middle.x) - middle.x;
    const float y = weights.y * std::fabs(index.y - middle.y) - middle.y;
    const float z = weights.z * std::fabs(index.z - middle.z) - middle.z;
    const float in_plane = x > y ? x : y;
    return in_plane > z ? in_plane : z;
  }
  TWINVOX_HOST_DEVICE Float3 confined(Float3 index) const {
    return {clamped(index.x, -0.5F, size.x - 0.5F), clamped(index.y, -0.5F, size.y - 0.5F),
            clamped(index.z, -0.5F, size.z - 0.5F)};
  }
  /// The voxel that holds a confined index.
  TWINVOX_HOST_DEVICE Int3 nearest(Float3 index) const {
    const auto round = [](float at, int count) { return static_cast<int>(clamped(at + 0.5F, 0.0F, count - 1.0F)); };
    return {round(index.x, size.x), round(index.y, size.y), round(index.z, size.z)};
  }
};

}  // namespace twinvox

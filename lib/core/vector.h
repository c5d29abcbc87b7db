#pragma once

#include <cmath>
#include <numbers>

#include "core/host_device.h"

namespace twinvox {

inline constexpr double pi = std::numbers::pi;

constexpr double radians(double angle) { return angle * (pi / 180); }
constexpr double degrees(double angle) { return angle * (180 / pi); }

/// The angle in [0, period).
inline double wrap(double angle, double period = 2 * pi) {
  const double wrapped = angle - period * std::floor(angle / period);
  return wrapped >= 0 && wrapped < period ? wrapped : 0;
}

struct Vec3 {
  double x = 0, y = 0, z = 0;

  TWINVOX_HOST_DEVICE double operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  TWINVOX_HOST_DEVICE double& operator[](int axis) { return axis == 0 ? x : axis == 1 ? y : z; }
};

TWINVOX_HOST_DEVICE Vec3 operator+(const Vec3& a, const Vec3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
TWINVOX_HOST_DEVICE Vec3 operator-(const Vec3& a, const Vec3& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
TWINVOX_HOST_DEVICE Vec3 operator*(double k, const Vec3& a) { return {k * a.x, k * a.y, k * a.z}; }
TWINVOX_HOST_DEVICE double dot(const Vec3& a, const Vec3& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
TWINVOX_HOST_DEVICE double norm(const Vec3& a) { return std::sqrt(dot(a, a)); }
TWINVOX_HOST_DEVICE Vec3 normalised(const Vec3& a) { return 1 / norm(a) * a; }
TWINVOX_HOST_DEVICE Vec3 cross(const Vec3& a, const Vec3& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// A 3 × 3 matrix by rows; the identity by default.
struct Mat3 {
  Vec3 rows[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

  TWINVOX_HOST_DEVICE Vec3 column(int axis) const { return {rows[0][axis], rows[1][axis], rows[2][axis]}; }
};

TWINVOX_HOST_DEVICE Vec3 operator*(const Mat3& m, const Vec3& a) {
  return {dot(m.rows[0], a), dot(m.rows[1], a), dot(m.rows[2], a)};
}
TWINVOX_HOST_DEVICE Mat3 transposed(const Mat3& m) { return {{m.column(0), m.column(1), m.column(2)}}; }
TWINVOX_HOST_DEVICE Mat3 operator*(const Mat3& a, const Mat3& b) {
  const Mat3 columns = transposed(b);
  return {{columns * a.rows[0], columns * a.rows[1], columns * a.rows[2]}};
}
TWINVOX_HOST_DEVICE double determinant(const Mat3& m) { return dot(m.rows[0], cross(m.rows[1], m.rows[2])); }

/// The function slope · point + offset.
struct Linear {
  Vec3 slope;
  double offset = 0;

  TWINVOX_HOST_DEVICE double operator()(const Vec3& point) const { return dot(slope, point) + offset; }
};

TWINVOX_HOST_DEVICE Linear operator+(const Linear& a, const Linear& b) {
  return {a.slope + b.slope, a.offset + b.offset};
}
TWINVOX_HOST_DEVICE Linear operator*(double k, const Linear& a) { return {k * a.slope, k * a.offset}; }

}  // namespace twinvox

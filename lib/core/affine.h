#pragma once

#include <array>

#include "core/grid.h"

namespace twinvox {

/// Takes a point to matrix · point + offset. As a transform of images it leads, as in ITK, from a position in the
/// fixed image, or the output, to the position in the moving image that shows the same thing. Both are in mm, LPS.
struct Affine {
  Mat3 matrix;
  Vec3 offset;

  TWINVOX_HOST_DEVICE Vec3 operator()(const Vec3& point) const { return matrix * point + offset; }
};

/// `second` after `first`.
inline Affine operator*(const Affine& second, const Affine& first) {
  return {second.matrix * first.matrix, second(first.offset)};
}
Mat3 inverse(const Mat3& m);
Affine inverse(const Affine& transform);
/// By the transpose, so only for a rotation or a mirroring.
Affine rigid_inverse(const Affine& rigid);

inline Affine shift_by(const Vec3& shift) { return {Mat3(), shift}; }
/// Applies the matrix about a centre, and then shifts.
inline Affine about(const Vec3& centre, const Mat3& matrix, const Vec3& shift = {}) {
  return {matrix, centre + shift - matrix * centre};
}

inline Affine index_to_world(const Grid& grid) { return {grid.steps(), grid.origin}; }
Vec3 grid_centre(const Grid& grid);
/// The indices of the outer corners of the outermost voxels.
std::array<Vec3, 8> corners_of(const Grid& grid);
/// Whether `transform` takes any part of one grid into the other.
bool overlaps(const Grid& from, const Affine& transform, const Grid& to);

/// Whether it flattens space, or so nearly that its inverse means nothing.
bool is_singular(const Mat3& matrix);

/// The right-handed rotation about a vector by its length, in radians (Rodrigues' formula).
Mat3 rotation_from_vector(const Vec3& vector);
/// Rz Rx Ry, the order of ITK's Euler3DTransform.
Mat3 rotation_from_angles(const Vec3& angles);
Vec3 angles_of(const Mat3& rotation);
/// The size of a rotation, from 0 to π.
double angle_of(const Mat3& rotation);
/// By Newton's iteration for the polar decomposition (Higham 1986). A mirroring is taken to be along x.
Mat3 nearest_rotation(const Mat3& matrix);
bool is_rotation(const Mat3& matrix, double tolerance);

}  // namespace twinvox

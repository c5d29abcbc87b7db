#include "core/affine.h"

#include <algorithm>

namespace twinvox {

Mat3 inverse(const Mat3& m) {
  const double scale = 1 / determinant(m);
  return transposed({{scale * cross(m.rows[1], m.rows[2]), scale * cross(m.rows[2], m.rows[0]),
                      scale * cross(m.rows[0], m.rows[1])}});
}

Affine inverse(const Affine& transform) {
  const Mat3 back = inverse(transform.matrix);
  return {back, -1 * (back * transform.offset)};
}

Affine rigid_inverse(const Affine& rigid) {
  const Mat3 back = transposed(rigid.matrix);
  return {back, -1 * (back * rigid.offset)};
}

Vec3 grid_centre(const Grid& grid) { return grid.position(0.5 * (to_vector(grid.size) - Vec3{1, 1, 1})); }

std::array<Vec3, 8> corners_of(const Grid& grid) {
  std::array<Vec3, 8> corners;
  for (int corner = 0; corner < 8; ++corner) {
    for (int axis = 0; axis < 3; ++axis) corners[corner][axis] = (corner >> axis & 1) * grid.size[axis] - 0.5;
  }
  return corners;
}

bool overlaps(const Grid& from, const Affine& transform, const Grid& to) {
  std::vector<Vec3> half_edges;
  for (int axis = 0; axis < 3; ++axis) {
    half_edges.push_back(0.5 * from.size[axis] * (transform.matrix * from.step(axis)));
    half_edges.push_back(0.5 * to.size[axis] * to.step(axis));
  }
  // Two boxes that are apart are so across a plane that two of their edges span.
  const Vec3 apart = transform(grid_centre(from)) - grid_centre(to);
  for (size_t first = 0; first < half_edges.size(); ++first) {
    for (size_t second = 0; second < first; ++second) {
      const Vec3 normal = cross(half_edges[first], half_edges[second]);
      double reach = 0;
      for (const Vec3& edge : half_edges) reach += std::abs(dot(normal, edge));
      if (reach > 0 && !(std::abs(dot(normal, apart)) < reach)) return false;
    }
  }
  return true;
}

bool is_singular(const Mat3& matrix) {
  constexpr double worst_condition_number = 1e5;  // Of a float's seven digits, that leaves two.
  const auto frobenius = [](const Mat3& m) { return std::hypot(norm(m.rows[0]), norm(m.rows[1]), norm(m.rows[2])); };
  return !(frobenius(matrix) * frobenius(inverse(matrix)) < worst_condition_number);
}

Mat3 rotation_from_vector(const Vec3& vector) {
  const double angle = norm(vector);
  if (angle == 0) return {};
  const Vec3 axis = (1 / angle) * vector;
  Mat3 rotation;
  for (Vec3& row : rotation.rows)
    row = std::cos(angle) * row - std::sin(angle) * cross(axis, row) + (1 - std::cos(angle)) * dot(axis, row) * axis;
  return rotation;
}

Mat3 rotation_from_angles(const Vec3& angles) {
  return rotation_from_vector({0, 0, angles.z}) * rotation_from_vector({angles.x, 0, 0}) *
         rotation_from_vector({0, angles.y, 0});
}

Vec3 angles_of(const Mat3& rotation) {
  // Taking out the rotation about z first keeps the other two exact where the rotation about x is a right angle.
  const double z = std::atan2(-rotation.rows[0].y, rotation.rows[1].y);
  const Mat3 rest = rotation_from_vector({0, 0, -z}) * rotation;
  return {std::atan2(rest.rows[2].y, rest.rows[1].y), std::atan2(rest.rows[0].z, rest.rows[0].x), z};
}

double angle_of(const Mat3& rotation) {
  return std::acos(std::clamp((rotation.rows[0].x + rotation.rows[1].y + rotation.rows[2].z - 1) / 2, -1.0, 1.0));
}

Mat3 nearest_rotation(const Mat3& matrix) {
  constexpr int iterations = 40;  // Each at least halves how far a stretch exceeds 1.
  Mat3 rotation = determinant(matrix) > 0 ? matrix : matrix * Mat3{{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  for (int iteration = 0; iteration < iterations; ++iteration) {
    const Mat3 dual = transposed(inverse(rotation));
    for (int row = 0; row < 3; ++row) rotation.rows[row] = 0.5 * (rotation.rows[row] + dual.rows[row]);
  }
  return rotation;
}

bool is_rotation(const Mat3& matrix, double tolerance) {
  const Mat3 rotation = nearest_rotation(matrix);
  return std::ranges::all_of(std::array{0, 1, 2},
                             [&](int row) { return norm(matrix.rows[row] - rotation.rows[row]) <= tolerance; });
}

}  // namespace twinvox

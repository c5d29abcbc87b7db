#include "registration/affine.h"

#include <algorithm>

namespace twinvox::registration {
namespace {

Mat3 inverse_of(const Mat3& m) {
  const double scale = 1 / determinant(m);
  return transposed({{scale * cross(m.rows[1], m.rows[2]), scale * cross(m.rows[2], m.rows[0]),
                      scale * cross(m.rows[0], m.rows[1])}});
}

double size_of(const Mat3& m) { return std::hypot(norm(m.rows[0]), norm(m.rows[1]), norm(m.rows[2])); }

}  // namespace

Affine inverse(const Affine& transform) {
  const Mat3 back = inverse_of(transform.matrix);
  return {back, -1 * (back * transform.offset)};
}

Vec3 middle_of(const Grid& grid) { return grid.position(0.5 * (to_vector(grid.size) - Vec3{1, 1, 1})); }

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
  const Vec3 apart = transform(middle_of(from)) - middle_of(to);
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

bool is_singular(const Mat3& matrix) { return !(size_of(matrix) * size_of(inverse_of(matrix)) < 1e5); }

Mat3 rotation_from_vector(const Vec3& vector) {
  const double angle = norm(vector);
  if (angle == 0) return {};
  const Vec3 axis = (1 / angle) * vector;
  Mat3 turn;
  for (Vec3& row : turn.rows)
    row = std::cos(angle) * row - std::sin(angle) * cross(axis, row) + (1 - std::cos(angle)) * dot(axis, row) * axis;
  return turn;
}

Mat3 rotation_from_angles(const Vec3& angles) {
  return rotation_from_vector({0, 0, angles.z}) * rotation_from_vector({angles.x, 0, 0}) *
         rotation_from_vector({0, angles.y, 0});
}

Vec3 angles_of(const Mat3& turn) {
  // Taking out the turn about z first keeps the other two exact where the turn about x is a right angle.
  const double z = std::atan2(-turn.rows[0].y, turn.rows[1].y);
  const Mat3 rest = rotation_from_vector({0, 0, -z}) * turn;
  return {std::atan2(rest.rows[2].y, rest.rows[1].y), std::atan2(rest.rows[0].z, rest.rows[0].x), z};
}

double angle_of(const Mat3& turn) {
  return std::acos(std::clamp((turn.rows[0].x + turn.rows[1].y + turn.rows[2].z - 1) / 2, -1.0, 1.0));
}

Mat3 nearest_rotation(const Mat3& matrix) {
  Mat3 turn = determinant(matrix) > 0 ? matrix : matrix * Mat3{{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  for (int round = 0; round < 40; ++round) {
    const Mat3 dual = transposed(inverse_of(turn));
    for (int row = 0; row < 3; ++row) turn.rows[row] = 0.5 * (turn.rows[row] + dual.rows[row]);
  }
  return turn;
}

bool is_rotation(const Mat3& matrix, double tolerance) {
  const Mat3 turn = nearest_rotation(matrix);
  return std::ranges::all_of(std::array{0, 1, 2},
                             [&](int row) { return norm(matrix.rows[row] - turn.rows[row]) <= tolerance; });
}

}  // namespace twinvox::registration

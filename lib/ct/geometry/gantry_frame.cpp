#include "ct/geometry/gantry_frame.h"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>

namespace twinvox::ct {
namespace {

Eigen::Vector3d to_eigen(const Vec3& vector) { return {vector.x, vector.y, vector.z}; }
Vec3 from_eigen(const Eigen::Vector3d& vector) { return {vector[0], vector[1], vector[2]}; }

/// Its rows are u, v and the normal, made orthonormal.
Mat3 axes_of(const View& view) {
  const Vec3 u = normalised(view.vectors().u), normal = view.vectors().normal();
  return {{u, cross(normal, u), normal}};
}

int largest_entry(const Vec3& vector) {
  return std::ranges::max({1, 2, 0}, {}, [&](int axis) { return std::abs(vector[axis]); });
}

/// The direction that lies most nearly the same way in every view's own axes, if it does so well enough.
std::optional<Vec3> common_direction(const Geometry& geometry) {
  constexpr double most_wobble = radians(10);  // As for the tilt of a scan about y.
  // The views must turn about it far more than they wobble, and than rounding does.
  constexpr double least_turn_over_wobble = 10, least_turn = 1e-6;
  Eigen::Matrix3d mean = Eigen::Matrix3d::Zero();
  for (const View& view : geometry.views) {
    const Mat3 axes = axes_of(view);
    for (int row = 0; row < 3; ++row)
      mean.row(row) += to_eigen(axes.rows[row]) / static_cast<double>(geometry.views.size());
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::Matrix3d> kept(mean.transpose() * mean);
  if (1 - kept.eigenvalues()[1] < least_turn_over_wobble * (1 - kept.eigenvalues()[2]) + least_turn)
    return std::nullopt;
  const Eigen::Vector3d best = kept.eigenvectors().col(2);
  const Vec3 direction = from_eigen(best), in_view = normalised(from_eigen(mean * best));
  const auto keeps_it = [&](const View& view) {
    return dot(axes_of(view) * direction, in_view) > std::cos(most_wobble);
  };
  return std::ranges::all_of(geometry.views, keeps_it) ? std::optional(direction) : std::nullopt;
}

Mat3 rotation_to_y(const Vec3& axis) {
  // A scan whose axis is this near to a coordinate axis keeps its volume square to the gantry, which is faster.
  constexpr double negligible_sine = radians(0.1);
  const int nearest = largest_entry(axis);
  const Vec3 near_y = axis_to_y(nearest) * (std::copysign(1, axis[nearest]) * axis), hinge = cross(near_y, {0, 1, 0});
  if (norm(hinge) < negligible_sine) return axis_to_y(nearest);
  return rotation_from_vector(std::asin(norm(hinge)) * normalised(hinge)) * axis_to_y(nearest);
}

/// For views that turn about some line along y: the point of it, at y = 0, from which the source always lies the same
/// way in the view's own axes. A parallel beam has only its detector's place across the rays to show it.
Vec3 foot_of_axis(const Geometry& geometry) {
  // A detector that lies across the axis has no level normal, and its rows show the angle instead.
  const Mat3 first = axes_of(geometry.views.front());
  const int level = geometry.parallel() || std::abs(first.rows[2].y) < std::abs(first.rows[0].y) ? 2 : 0;
  // Least squares for x and z, and for the two distances that stay the same.
  Eigen::Matrix4d normal = Eigen::Matrix4d::Zero();
  Eigen::Vector4d right = Eigen::Vector4d::Zero();
  if (geometry.parallel()) normal(3, 3) = 1;
  for (const View& view : geometry.views) {
    const auto add = [&](const Vec3& way, const Vec3& point, int distance) {
      const Eigen::Vector4d terms = Eigen::Vector4d(way.x, way.z, 0, 0) + Eigen::Vector4d::Unit(distance);
      normal += terms * terms.transpose();
      right += dot(way, point) * terms;
    };
    const Vec3 across = cross({0, 1, 0}, axes_of(view).rows[level]);
    add(across, view.parallel() ? view.vectors().detector : view.vectors().source, 2);
    if (!view.parallel()) add(cross(across, {0, 1, 0}), view.vectors().source, 3);
  }
  normal.diagonal().head<2>().array() += 1e-12 * normal.trace();  // Two parallel views leave it open.
  const Eigen::Vector4d found = normal.partialPivLu().solve(right);
  return {found[0], 0, found[1]};
}

/// For views that turn about y: the mean height at which they face it.
double height_of_isocentre(const Geometry& geometry, const Grid& detector) {
  constexpr double steepest_normal = 0.87;  // 60 degrees. A detector that lies flatter hardly faces the axis.
  double sum = 0;
  for (const View& view : geometry.views) {
    const Vec3 normal = view.vectors().normal();
    const bool faces_axis = !view.parallel() && std::abs(normal.y) < steepest_normal;
    sum +=
        nearest_to_axis(faces_axis ? Ray{view.vectors().source, normal} : middle_ray(view.rays(detector), detector)).y;
  }
  return sum / static_cast<double>(geometry.views.size());
}

/// The point nearest to the middle rays. Where they leave it open, or meet in a source that stands still, it is
/// half-way to the detector.
Vec3 meeting_point(const Geometry& geometry, const Grid& detector) {
  constexpr double pull = 1e-6;  // Towards that, against the rays' weight of 1.
  Eigen::Matrix3d normal = Eigen::Matrix3d::Zero();
  Eigen::Vector3d right = Eigen::Vector3d::Zero();
  Vec3 half_way;
  for (const View& view : geometry.views) {
    const Ray ray = middle_ray(view.rays(detector), detector);
    const Vec3 between = view.parallel() ? ray.origin : 0.5 * (ray.origin + view.vectors().source);
    const Eigen::Vector3d along = to_eigen(ray.direction);
    const Eigen::Matrix3d across = (1 + pull) * Eigen::Matrix3d::Identity() - along * along.transpose();
    normal += across;
    right += across * to_eigen(between);
    half_way = half_way + 1 / static_cast<double>(geometry.views.size()) * between;
  }
  const Vec3 point = from_eigen(normal.inverse() * right);
  const auto faces_it = [&](const View& view) {
    constexpr double least_depth = 1e-3;  // As a share of the detector's.
    const ViewVectors& at = view.vectors();
    return at.parallel || dot(point - at.source, at.normal()) / dot(at.detector - at.source, at.normal()) > least_depth;
  };
  return std::ranges::all_of(geometry.views, faces_it) ? point : half_way;
}

}  // namespace

GantryFrame find_gantry_frame(const Geometry& geometry, const Grid& detector) {
  if (const std::optional<Vec3> axis = common_direction(geometry)) {
    Affine frame{rotation_to_y(*axis)};
    frame.offset = -1 * foot_of_axis(moved(geometry, frame));
    const Geometry turning = moved(geometry, frame);
    // A source that stays on the axis, while the detector spins about the beam, circles nothing.
    const auto circles = [](const View& view) {
      constexpr double least_sine = 1e-3;
      const ViewVectors& at = view.vectors();
      return distance_from_axis(at.source) > least_sine * norm(at.parallel ? at.source : at.source - at.detector);
    };
    if (std::ranges::all_of(turning.views, circles)) {
      frame.offset.y = -height_of_isocentre(turning, detector);
      return {frame};
    }
  }
  return {shift_by(-1 * meeting_point(geometry, detector)), false};
}

Mat3 axis_to_y(int axis) {
  const Mat3 unit;
  return {{unit.rows[(axis + 2) % 3], unit.rows[axis], unit.rows[(axis + 1) % 3]}};
}

Mat3 nearest_right_angles(const Mat3& rotation) {
  const auto nearest_to = [](const Vec3& row) {
    const int axis = largest_entry(row);
    return std::copysign(1, row[axis]) * Mat3().rows[axis];
  };
  const Vec3 y = nearest_to(rotation.rows[1]), x = nearest_to(rotation.rows[0] - dot(rotation.rows[0], y) * y);
  return {{x, y, cross(x, y)}};
}

Geometry moved(Geometry geometry, const Affine& rigid) {
  for (View& view : geometry.views) view = view.moved(rigid);
  return geometry;
}

Grid moved(const Grid& grid, const Affine& rigid) {
  Grid turned = rotated(grid, rigid.matrix);
  turned.origin = turned.origin + rigid.offset;
  return turned;
}

}  // namespace twinvox::ct

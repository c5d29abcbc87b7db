#include "registration/metric/field_of_view.h"

#include <Eigen/Dense>

#include "core/parallel.h"
#include "core/quantile.h"
#include "numerics/conversions.h"

namespace twinvox::registration {
namespace {

/// The planes across one axis of an image, and where they hold something other than the value of its corners.
class Planes {
 public:
  Planes(const Grid& grid, std::span<float> values, int axis)
      : values_(values),
        across_(axis == 0 ? 1 : 0),
        down_(axis == 2 ? 1 : 2),
        axis_(axis),
        size_(as_int3(grid.size)),
        mm_(grid.spacing[across_], grid.spacing[down_]) {}

  int count() const { return size_[axis_]; }
  int columns() const { return size_[across_]; }
  int rows() const { return size_[down_]; }
  double pixel_mm() const { return mm_.maxCoeff(); }
  double width_mm() const { return std::max(columns() * mm_.x(), rows() * mm_.y()); }
  Eigen::Vector2d position(double column, double row) const { return {column * mm_.x(), row * mm_.y()}; }
  float* row(int plane, int row) const {
    return &values_[offset_of(Int3{}.with(axis_, plane).with(down_, row), size_)];
  }
  float at(int plane, const Eigen::Vector2d& position) const {
    const Eigen::Vector2d index = position.cwiseQuotient(mm_).array().round();
    const bool is_inside = index.minCoeff() >= 0 && index.x() < columns() && index.y() < rows();
    return is_inside ? row(plane, static_cast<int>(index.y()))[static_cast<int64_t>(index.x()) * step()] : NAN;
  }
  float fill() const { return values_.front(); }
  int64_t step() const { return stride_of(across_, size_); }

  /// From the first to the last column of a row that is not filled.
  Range content(int plane, int at) const {
    const float* first = row(plane, at);
    Range found{0, columns()};
    while (!found.empty() && first[found.begin * step()] == values_.front()) ++found.begin;
    while (!found.empty() && first[(found.end - 1) * step()] == values_.front()) --found.end;
    return found;
  }

 private:
  std::span<float> values_;
  int across_, down_, axis_;
  Int3 size_;
  Eigen::Vector2d mm_;
};

struct Circle {
  Eigen::Vector2d centre;
  double radius = 0;
};

/// The one around the content of some planes, if that is round to a pixel and takes up most of them.
std::optional<Circle> outline_of(const Planes& planes) {
  constexpr int64_t tried_planes = 16;
  constexpr double least_width_share = 0.6, least_round_share = 0.9;
  constexpr size_t fewest_edges = 24;
  std::vector<Eigen::Vector2d> edges;
  for (int row = 0; row < planes.rows(); ++row) {
    Range all{planes.columns(), 0};
    for (const int64_t plane : spread_over(planes.count(), tried_planes)) {
      if (const Range own = planes.content(plane, row); !own.empty())
        all = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
    }
    if (all.empty()) continue;
    if (all.begin > 0) edges.push_back(planes.position(all.begin - 0.5, row));
    if (all.end < planes.columns()) edges.push_back(planes.position(all.end - 0.5, row));
  }
  if (edges.size() < fewest_edges) return std::nullopt;
  // |p|² = 2 p · centre + constant
  Eigen::Matrix3d normal = Eigen::Matrix3d::Zero();
  Eigen::Vector3d right = Eigen::Vector3d::Zero();
  for (const Eigen::Vector2d& edge : edges) {
    const Eigen::Vector3d terms(2 * edge.x(), 2 * edge.y(), 1);
    normal += terms * terms.transpose();
    right += edge.squaredNorm() * terms;
  }
  const Eigen::Vector3d solved = normal.inverse() * right;
  const Circle circle{solved.head<2>(), std::sqrt(solved.z() + solved.head<2>().squaredNorm())};
  const auto is_on_it = [&](const Eigen::Vector2d& edge) {
    return std::abs((edge - circle.centre).norm() - circle.radius) < planes.pixel_mm();
  };
  const bool fits = 2 * circle.radius > least_width_share * planes.width_mm() && circle.radius < planes.width_mm() &&
                    std::ranges::count_if(edges, is_on_it) > least_round_share * edges.size();
  return fits ? std::optional(circle) : std::nullopt;
}

/// How far the content of each plane reaches from a centre; −1 if it has none.
std::vector<double> reaches_of(const Planes& planes, const Eigen::Vector2d& centre) {
  std::vector<double> reaches(planes.count(), -1);
  parallel_for(planes.count(), [&](int64_t plane) {
    for (int row = 0; row < planes.rows(); ++row) {
      const Range own = planes.content(plane, row);
      if (own.empty()) continue;
      for (const int64_t column : {own.begin, own.end - 1})
        reaches[plane] = std::max(reaches[plane], (planes.position(column, row) - centre).norm());
    }
  });
  return reaches;
}

/// A drawn cylinder has a round outline too, but one value within its rim, where a scan has noise.
bool has_noisy_rim(const Planes& planes, const Circle& circle) {
  constexpr int tried_planes = 16, rays = 64;
  constexpr double rim_pixels = 2.5;
  std::vector<float> rim;
  for (const int64_t plane : spread_over(planes.count(), tried_planes)) {
    for (int ray = 0; ray < rays; ++ray) {
      const Eigen::Vector2d way(std::cos(2 * pi * ray / rays), std::sin(2 * pi * ray / rays));
      const float value = planes.at(plane, circle.centre + (circle.radius - rim_pixels * planes.pixel_mm()) * way);
      if (std::abs(value - planes.fill()) > 0) rim.push_back(value);
    }
  }
  if (rim.empty()) return false;
  const float usual = quantile_of(rim, 0.5);
  return 2 * std::ranges::count(rim, usual) < std::ssize(rim);
}

}  // namespace

std::optional<double> keep_field_of_view(const Grid& grid, std::span<float> values) {
  if (values.front() != values.back()) return std::nullopt;
  for (const int axis : {2, 1, 0}) {
    const Planes planes(grid, values, axis);
    const std::optional<Circle> circle = outline_of(planes);
    if (!circle || !has_noisy_rim(planes, *circle)) continue;
    const std::vector<double> reaches = reaches_of(planes, circle->centre);
    // A ball has a round outline too, but in few of its planes.
    const auto full = std::ranges::count_if(
        reaches, [&](double reach) { return std::abs(reach - circle->radius) < planes.pixel_mm(); });
    if (2 * full < planes.count() - std::ranges::count(reaches, -1)) continue;
    parallel_for(planes.count(), [&](int64_t plane) {
      const double limit = reaches[plane] * std::abs(reaches[plane]) * (1 + 1e-9);
      for (int row = 0; row < planes.rows(); ++row) {
        float* const first = planes.row(plane, row);
        for (int column = 0; column < planes.columns(); ++column) {
          if ((planes.position(column, row) - circle->centre).squaredNorm() > limit)
            first[column * planes.step()] = NAN;
        }
      }
    });
    return 2 * circle->radius;
  }
  return std::nullopt;
}

}  // namespace twinvox::registration

#include "cuda/ct/projector/tiled_view.h"

namespace twinvox::cuda {
namespace {

/// A linear function of a pixel, with the terms of PixelTerms.
using VectorTerms = std::array<Vec3, 5>;

/// From the source, or from the volume's middle, to each pixel.
VectorTerms pixel_terms(const TiledView& view, const VoxelFrame& frame) {
  const ViewRays& rays = view.rays;
  const auto& [radius, tangent, normal] = rays.cylinder;
  const Vec3 flat = rays.first_pixel + view.origin[0] * rays.column_step + view.origin[1] * rays.row_step;
  const double angle = radius == 0 ? 0 : dot(flat, tangent) / radius;
  const Vec3 along = std::cos(angle) * tangent + std::sin(angle) * normal;
  const Vec3 inwards = std::cos(angle) * normal - std::sin(angle) * tangent;
  const auto bent = [&](const Vec3& step) { return step + dot(step, rays.cylinder.tangent) * (along - tangent); };
  VectorTerms terms{rays.pixel(view.origin[0], view.origin[1]) - (rays.parallel ? frame.origin : rays.source),
                    bent(rays.column_step), bent(rays.row_step), radius * along, radius * inwards};
  for (Vec3& term : terms) term = frame.to_index * term;
  if (rays.parallel) terms[0] = terms[0] - middle_voxel(frame);
  return terms;
}

void set_terms(PixelTerms (&of_axes)[3], const VectorTerms& terms, double scale) {
  for (int axis = 0; axis < 3; ++axis) {
    const auto term = [&](int index) { return static_cast<float>(scale * terms[index][axis]); };
    of_axes[axis] = {term(0), term(1), term(2), {term(3), term(4)}};
  }
}

/// Rays lie closest together at the corners of a flat detector, and there or half way on a cylinder.
void measure_rays(TiledView& view, const Projection& scan) {
  const int pieces = view.rays.cylinder.radius == 0 ? 1 : 4;
  double furthest = std::ranges::max(scan.frame.size);
  for (int sample = 0; sample < (pieces + 1) * (pieces + 1); ++sample) {
    const int64_t column = sample % (pieces + 1) * (scan.stack[0] - 1) / pieces;
    const int64_t row = sample / (pieces + 1) * (scan.stack[1] - 1) / pieces;
    const VoxelRay ray = voxel_ray(view.rays, scan.frame, column, row);
    const Vec3 direction = normalised(ray.span);
    const auto apart = [&](const VoxelRay& next) {
      return cross(direction, ray.has_source ? normalised(next.span) : next.start - ray.start);
    };
    const Vec3 across = apart(voxel_ray(view.rays, scan.frame, column + 1, row));
    const Vec3 down = apart(voxel_ray(view.rays, scan.frame, column, row + 1));
    const double area = norm(cross(across, down));
    view.rays_per_area = std::max<float>(view.rays_per_area, 1 / area);
    view.rays_per_length = std::max<float>(view.rays_per_length, (norm(across) + norm(down)) / area);
    furthest = std::max(furthest, norm(cross(direction, ray.start - middle_voxel(scan.frame))));
  }
  view.slack = static_cast<float>(0.01 + 4e-6 * furthest);
}

/// The shadows on a cylinder are smooth only if the source lies within it.
bool is_findable(const ViewRays& rays) {
  const auto& [radius, tangent, normal] = rays.cylinder;
  const double off_axis = std::hypot(dot(rays.source, tangent), dot(rays.source - rays.first_pixel, normal) - radius);
  return radius == 0 || (!rays.parallel && off_axis < std::abs(radius));
}

/// Every ray's direction is a mean of these. Rows are added on which the middle of a run may lie.
std::vector<Vec3> outermost_directions(const TiledView& view, const Size3& stack) {
  std::vector<std::array<double, 2>> corners;
  Interval sines, cosines{0, 0};
  const int64_t last_row = stack[1] - 1 + (stack[1] >= dense_run - 1 ? run_middle : 0);
  for (const int64_t column : {int64_t{0}, stack[0] - 1}) {
    for (const int64_t row : {int64_t{0}, last_row}) {
      const auto [u, v] =
          corners.emplace_back(std::array{1.0 * (column - view.origin[0]), 1.0 * (row - view.origin[1])});
      const double angle = u * view.angle_steps[0] + v * view.angle_steps[1];
      sines.add(std::sin(angle) - angle), cosines.add(1 - std::cos(std::min(std::abs(angle), pi)));
    }
  }
  std::vector<Vec3> directions;
  for (int bend = 0; bend < (view.rays.cylinder.radius == 0 ? 1 : 4); ++bend) {
    for (const auto& [u, v] : corners) {
      Vec3& direction = directions.emplace_back();
      for (int axis = 0; axis < 3; ++axis) {
        const PixelTerms& terms = view.direction[axis];
        direction[axis] = terms.constant + u * terms.column + v * terms.row +
                          (bend % 2 == 0 ? sines.low : sines.high) * terms.bends[0] +
                          (bend < 2 ? cosines.low : cosines.high) * terms.bends[1];
      }
    }
  }
  return directions;
}

std::optional<SlopeBounds> slopes_along(int along, std::span<const Vec3> directions) {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(directions, holds); };
  const bool is_one_way = all([&](const Vec3& direction) { return direction[along] * directions.front()[along] > 0; });
  SlopeBounds bounds;
  for (int side = 0; side < 2; ++side) {
    const int axis = side_axis(along, side);
    for (const double way : {-1.0, 1.0}) {
      if (all([&](const Vec3& direction) {
            return way * direction[axis] > (1 + slope_slack) * std::abs(direction[along]);
          }))
        return std::nullopt;
    }
    // Of a ray's length across this axis, at least 1 / √2 lies along its main one.
    Vec3 middle;
    for (const Vec3& direction : directions) middle = middle + direction;
    middle[axis] = 0;
    Interval seen;
    double steepest = 0;
    for (const Vec3& direction : directions) {
      const double length = dot(direction, middle) / norm(middle);
      seen.add(is_one_way ? direction[axis] / direction[along] : 0);
      steepest = std::max(steepest, length > 0 ? std::numbers::sqrt2 * std::abs(direction[axis]) / length : 1);
    }
    if (!is_one_way) seen = {-1, 1};
    steepest = std::min(steepest, 1.0);
    bounds[side] = {std::clamp(seen.low, -steepest, steepest) - slope_slack,
                    std::clamp(seen.high, -steepest, steepest) + slope_slack};
  }
  return bounds;
}

}  // namespace

TiledView tiled_view(const ViewRays& rays, const Projection& scan) {
  const VoxelFrame& frame = scan.frame;
  TiledView view{rays, finder_of(rays), frame.to_index * (rays.source - frame.origin) - middle_voxel(frame)};
  const auto middle = view.finder.place_of(rays, frame.origin + inverse(frame.to_index) * middle_voxel(frame));
  for (int side = 0; side < 2; ++side) {
    view.origin[side] = static_cast<int>(std::fmin(std::fmax(middle.index[side], 0), scan.stack[side] - 1));
    if (rays.cylinder.radius != 0)
      view.angle_steps[side] =
          dot(side == 0 ? rays.column_step : rays.row_step, rays.cylinder.tangent) / rays.cylinder.radius;
  }
  const VectorTerms pixel = pixel_terms(view, frame);
  const VectorTerms direction = rays.parallel ? VectorTerms{frame.to_index * rays.source} : pixel;
  VectorTerms moment;
  for (size_t term = 0; term < moment.size(); ++term)
    moment[term] = rays.parallel ? cross(pixel[term], direction[0]) : cross(view.source, pixel[term]);
  set_terms(view.direction, direction, 1 / norm(direction[0]));
  set_terms(view.moment, moment, 1 / norm(direction[0]));
  measure_rays(view, scan);
  if ((frame.to_index * rays.row_step).y < 0) view.row_order = -1;
  const bool is_plain = is_one_to_one(rays, scan.stack);
  view.is_findable = is_plain && is_findable(rays);
  if (!is_plain) view.rays_per_area = INFINITY;  // Rays crowd without limit where a cylinder turns edge-on.
  return view;
}

std::array<std::optional<SlopeBounds>, 3> slopes_of(const TiledView& view, const Size3& stack) {
  const std::vector<Vec3> directions = outermost_directions(view, stack);
  return {slopes_along(0, directions), slopes_along(1, directions), slopes_along(2, directions)};
}

double upright_gap(const TiledView& view, const Projection& scan) {
  constexpr double negligible_voxels = 1e-7;  // Of tilt, from one end of the detector to the other.
  const Vec3 up = scan.frame.to_index * view.rays.row_step;
  if (view.rays.cylinder.radius != 0 || std::hypot(up.x, up.z) * scan.stack[1] >= negligible_voxels) return HUGE_VAL;
  const Mat3 to_world = inverse(scan.frame.to_index);
  double gap = 0;
  each_corner({-1, 0, -1}, to_vector({scan.frame.size[0], 0, scan.frame.size[2]}), [&](const Vec3& corner) {
    const double magnification = view.finder.place_of(view.rays, scan.frame.origin + to_world * corner).magnification;
    gap = std::max(gap, magnification > 0 ? std::abs(up.y) / magnification : HUGE_VAL);
  });
  return gap;
}

}  // namespace twinvox::cuda

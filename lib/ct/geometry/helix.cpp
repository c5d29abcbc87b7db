#include "ct/geometry/helix.h"

#include "core/error.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

/// The share of the detector's height, at either end, whose weight is too small to count as a measurement.
constexpr double weightless_share = 0.004;
/// Coverage is tried on this many circles about the axis, and at as many points of each.
constexpr int coverage_samples = 90;

Vec3 coverage_point(double radius, int sample) {
  const double angle = 2 * pi * sample / coverage_samples;
  return {radius * std::sin(angle), 0, radius * std::cos(angle)};
}

}  // namespace

Helix::Helix(const Geometry& geometry, const Grid& detector) {
  check_detector(detector);
  check_distances(geometry);
  check_roll(geometry, detector);
  fit_sources(geometry, detector);
  lay_out_columns(geometry, detector);
  check_sources(geometry);
  lay_out_rows(geometry, detector);

  const double half_fan = fan_angle(offset_of(columns_ - 1)), step = arc() / static_cast<double>(stations_.size() - 1);
  if (arc() < pi + 2 * half_fan) {
    throw InputError("the helix turns by only {:.1f} degrees, and its rays need {:.1f}; {}", degrees(arc()),
                     degrees(pi + 2 * half_fan), other_methods);
  }
  if (largest_gap() >= short_scan_gap && largest_gap() > 1.5 * step)
    throw InputError("the helix has a gap of {:.1f} degrees between views; {}", degrees(largest_gap()), other_methods);
  constexpr double rounding = 1e-9;  // Keeps every fan between two views.
  directions_ = std::max(1LL, std::llround(pi / step));
  first_wedge_ = stations_.front().angle + half_fan + rounding;
  wedges_ = static_cast<int64_t>((arc() - 2 * half_fan - 2 * rounding) / wedge_step()) + 1;
}

void Helix::fit_sources(const Geometry& geometry, const Grid& detector) {
  const auto count = static_cast<double>(geometry.views.size());
  std::vector<Vec3> sources;
  for (int64_t view = 0; view < std::ssize(geometry.views); ++view) {
    Vec3 source = geometry.views[view].vectors().source;
    if (geometry.parallel()) source.y = nearest_to_axis(middle_ray(rays_of(geometry, view, detector), detector)).y;
    sources.push_back(source);
    stations_.push_back({view, std::atan2(source.x, source.z)});
  }
  // Neighbours in height are less than half a turn apart, which tells the turns from each other.
  std::ranges::sort(stations_, {}, [&](const Station& station) { return sources[station.view].y; });
  double previous = 0, mean_angle = 0, mean_height = 0, radius = 0;
  for (Station& station : stations_) {
    previous = station.angle = previous + std::remainder(station.angle - previous, 2 * pi);
    mean_angle += station.angle / count;
    mean_height += sources[station.view].y / count;
    radius += distance_from_axis(sources[station.view]) / count;
  }
  double covariance = 0, variance = 0;
  for (const auto& [view, angle] : stations_) {
    covariance += (angle - mean_angle) * (sources[view].y - mean_height);
    variance += (angle - mean_angle) * (angle - mean_angle);
  }
  if (!(std::abs(covariance) > 0 && radius > 0))
    throw InputError("the views travel along the rotation axis, but not on a helix; {}", other_methods);
  hand_ = std::copysign(1, covariance);
  rise_ = std::abs(covariance) / variance;
  height_ = mean_height - hand_ * rise_ * mean_angle;
  curvature_ = geometry.parallel() ? 0 : 1 / radius;
  for (Station& station : stations_) station.angle *= hand_;
  std::ranges::stable_sort(stations_, {}, &Station::angle);
}

// Rebinning takes the measured ray that meets the ideal one beside the axis, so they part only away from it.
void Helix::check_sources(const Geometry& geometry) const {
  constexpr double most_pixels = 0.5;  // At the rim of the field of view.
  double stray = 0;
  for (const auto& [view, angle] : stations_) {
    const Vec3& source = geometry.views[view].vectors().source;
    stray = std::max(stray, geometry.parallel() ? std::abs(source.y) / distance_from_axis(source)
                                                : std::hypot(source.y - source_height(angle),
                                                             distance_from_axis(source) - 1 / curvature_));
  }
  const double limit = most_pixels * pixel_ / (reach_.low * (geometry.parallel() ? 1 : curvature_));
  if (stray <= limit) return;
  if (geometry.parallel()) {
    throw InputError("the parallel rays of this helix are tilted {:.3g} degrees, and the limit is {:.3g}; {}",
                     degrees(std::atan(stray)), degrees(std::atan(limit)), other_methods);
  }
  throw InputError(
      "the views travel along the rotation axis, but the source strays {:.3g} from the nearest helix of even pitch, "
      "and "
      "the limit is {:.3g}; {}",
      stray, limit, other_methods);
}

double Helix::offset_of(const Station& station, const Ray& ray) const {
  const Vec3 point = nearest_to_axis(ray);
  return std::copysign(distance_from_axis(point), dot(point, across(station.angle)));
}

void Helix::lay_out_columns(const Geometry& geometry, const Grid& detector) {
  double low = HUGE_VAL, high = HUGE_VAL;
  for (const Station& station : stations_) {
    const ViewRays rays = rays_of(geometry, station.view, detector);
    for (const double row : {0.0, last_index(detector).y}) {
      Interval sides;
      for (const double column : {0.0, last_index(detector).x})
        sides.add(offset_of(station, rays.through(column, row)));
      low = std::min(low, -sides.low), high = std::min(high, sides.high);
    }
  }
  reach_ = {std::min(low, high), std::max(low, high)};
  if (!(reach_.low > 0)) {
    throw InputError(
        "the views travel along the rotation axis as on a helix, but the axis misses the detector in at least one. "
        "Check the detector's offset and the projections' origin (--neworigin); otherwise {}",
        other_methods);
  }

  const auto [view, angle] = stations_[stations_.size() / 2];
  const DetectorMap map(geometry, view, detector);
  const auto pixels_per_unit = [&](const Vec3& point, const Vec3& way) {
    const double step = 1e-3 * reach_.low;
    return 1 / step * (map.pixel(point + step / 2 * way) - map.pixel(point - step / 2 * way));
  };
  const Vec3 centre{0, source_height(angle), 0};
  pixel_ = 1 / std::abs(pixels_per_unit(centre, across(angle)).x);
  columns_ = std::max(2LL, std::llround(2 * reach_.high / pixel_) + 1);
  constexpr double most_half_fan = radians(60);
  if (fan_angle(offset_of(columns_)) > most_half_fan) {
    throw InputError("the fan of this helix reaches over {:.0f} degrees from the axis; {}", degrees(most_half_fan),
                     other_methods);
  }
  for (int64_t column = 0; column < columns_; ++column) {
    const double offset = offset_of(column);
    row_heights_.push_back(1 /
                           std::abs(pixels_per_unit(centre + offset * across(angle - fan_angle(offset)), {0, 1, 0}).y));
  }
}

// The wedges get the rows that every view has in every column.
void Helix::lay_out_rows(const Geometry& geometry, const Grid& detector) {
  Interval shared{-HUGE_VAL, HUGE_VAL};
  const Vec3 last = last_index(detector);
  for (const Station& station : stations_) {
    const ViewRays rays = rays_of(geometry, station.view, detector);
    for (const double column : {0.0, last.x / 2, last.x}) {
      Interval rows;
      for (const double row : {0.0, last.y}) {
        const Ray ray = rays.through(column, row);
        rows.add((nearest_to_axis(ray).y - source_height(station.angle)) / row_height(offset_of(station, ray)));
      }
      shared = {std::max(shared.low, rows.low), std::min(shared.high, rows.high)};
    }
  }
  if (!(shared.length() > -0.5))
    throw InputError("the detector does not travel along the rotation axis on the source's helix; {}", other_methods);
  rows_ = std::llround(shared.length()) + 1;
  first_row_ = (shared.low + shared.high - static_cast<double>(rows_ - 1)) / 2;
}

double Helix::largest_gap() const {
  double largest = 0;
  for (size_t rank = 1; rank < stations_.size(); ++rank)
    largest = std::max(largest, stations_[rank].angle - stations_[rank - 1].angle);
  return largest;
}

double Helix::row_height(double offset) const {
  const double place = (offset - offset_of(0)) / pixel_;
  const double column = std::clamp(std::floor(place), 0.0, static_cast<double>(columns_ - 2));
  const double* heights = &row_heights_[static_cast<size_t>(column)];
  return std::lerp(heights[0], heights[1], place - column);
}

PixelColumn Helix::fan(double source_angle, int64_t column) const {
  const double offset = offset_of(column);
  const Vec3 step{0, row_heights_[column], 0}, level{0, source_height(source_angle), 0};
  return {level + offset * across(source_angle - fan_angle(offset)) + first_row_ * step, step};
}

Interval Helix::heights_seen(double angle, const Vec3& point) const {
  const double offset = dot(point, across(angle)), source = source_height(angle + fan_angle(offset));
  const double height = row_height(offset) * (1 - dot(point, towards_source(angle)) * convergence(offset));
  const double rows = static_cast<double>(rows_), edge = first_row_ - 0.5;
  return {source + (edge + weightless_share * rows) * height, source + (edge + (1 - weightless_share) * rows) * height};
}

double Helix::share_seen(const Vec3& point) const {
  const std::vector<int64_t> tried = spread_over(directions_, coverage_samples);
  const auto is_seen_by = [&](int64_t wedge) {  // Or by one that lies whole turns above it.
    if (wedge >= wedges_ || std::abs(dot(point, across(wedge_angle(wedge)))) > reach_.low) return false;
    const Interval seen = heights_seen(wedge_angle(wedge), point);
    const int64_t turns = (wedges_ - 1 - wedge) / (2 * directions_);
    const double turn = std::clamp(std::floor((point.y - seen.low) / feed()), 0.0, static_cast<double>(turns));
    return seen.contains(point.y - turn * feed());
  };
  const auto seeing =
      std::ranges::count_if(tried, [&](int64_t wedge) { return is_seen_by(wedge) || is_seen_by(wedge + directions_); });
  return static_cast<double>(seeing) / static_cast<double>(tried.size());
}

double Helix::covered_radius() const {
  for (int circle = 0; circle <= coverage_samples; ++circle) {
    for (int sample = 0; sample < coverage_samples; ++sample) {
      const Vec3 point = coverage_point(reach_.low * circle / coverage_samples, sample);
      // Each repeats with the feed, so the opposite wedges must span the gap between one and the next.
      const Interval own = heights_seen(0, point), opposite = heights_seen(pi, point);
      const double shift = std::floor((own.high - opposite.low) / feed()) * feed();
      if (std::max(own.length(), opposite.length()) < feed() && opposite.high + shift < own.low + feed())
        return reach_.low * std::max(circle - 1, 0) / coverage_samples;
    }
  }
  return reach_.low;
}

Helix::Ends Helix::ends() const {
  // The last direction to begin, and the first to end.
  const double low = wedge_angle(directions_ - 1), high = wedge_angle(wedges_ - directions_);
  Ends ends{{heights_seen(low, {}).low, heights_seen(high, {}).high}};
  for (int sample = 0; sample < coverage_samples; ++sample) {
    const Vec3 point = coverage_point(reach_.low, sample);
    ends.low_slope = std::max(ends.low_slope, (heights_seen(low, point).low - ends.heights.low) / reach_.low);
    ends.high_slope = std::max(ends.high_slope, (ends.heights.high - heights_seen(high, point).high) / reach_.low);
  }
  return ends;
}

}  // namespace twinvox::ct

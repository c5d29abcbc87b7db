#include "ct/iterative/object_extent.h"

#include "core/parallel.h"
#include "core/quantile.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/orbit.h"
#include "ct/preprocess/line_integrals.h"

namespace twinvox::ct {
namespace {

constexpr int64_t extent_views = 64, most_blocks = 128, face_samples = 32;  // Samples, which bound the time.

/// Whether a line comes within `margin` of the voxels.
bool meets(const Ray& ray, const Grid& volume, const Mat3& to_index, double margin) {
  Vec3 reach;
  for (int axis = 0; axis < 3; ++axis) reach[axis] = 0.5 + margin / volume.spacing[axis];
  const Vec3 start = to_index * (ray.origin - volume.origin);
  return within_box(start, to_index * ray.direction, -1 * reach, last_index(volume) + reach).length() >= 0;
}

double slope_of(const Ray& ray) {
  return std::abs(ray.direction.y) / std::max(distance_from_axis(ray.direction), 1e-6);
}

// Beyond these, shadows do not bound the object by a cylinder.
constexpr double most_tilt_degrees = 10, least_arc = radians(150);

bool surrounds_y(const Geometry& geometry) { return Orbit(geometry.source_angles()).arc() > least_arc; }
bool is_tilted(const Geometry& geometry) { return tilts_of(geometry).largest_size() > most_tilt_degrees; }

/// How much further from the isocentre a point can lie than any of its rays passes. Nothing if that is too far.
std::optional<double> widening_of_ball(const std::vector<Vec3>& beams) {
  constexpr int directions = 256;
  constexpr double most_cosine = 0.6;
  double worst = 0;
  for (int number = 0; number < directions; ++number) {
    const double height = (number + 0.5) / directions, turn = 2 * pi * std::numbers::phi * number;
    const double reach = std::sqrt(1 - height * height);
    const Vec3 way{reach * std::cos(turn), height, reach * std::sin(turn)};
    double squarest = 1;
    for (const Vec3& beam : beams) squarest = std::min(squarest, std::abs(dot(way, beam)));
    worst = std::max(worst, squarest);
  }
  return worst < most_cosine ? std::optional(1 / std::sqrt(1 - worst * worst)) : std::nullopt;
}

/// Widens a box of a volume's indices until it holds a point.
void take_in(Box& box, const Vec3& index) {
  for (int axis = 0; axis < 3; ++axis) {
    const double at = std::clamp<double>(index[axis], -1e6, 1.1e6);
    box[axis].begin = std::min<int64_t>(box[axis].begin, std::llround(std::floor(at + 0.01)));
    box[axis].end = std::max<int64_t>(box[axis].end, std::llround(std::ceil(at - 0.01)) + 1);
  }
}

}  // namespace

ObjectExtent::ObjectExtent(const Source& integrals, const Geometry& geometry, bool turns_about_axis)
    : detector_(integrals.grid()),
      is_bounded_(turns_about_axis && surrounds_y(geometry) && !is_tilted(geometry)),
      is_plate_(turns_about_axis && surrounds_y(geometry) && is_tilted(geometry)),
      is_flat_(geometry.cylinder_radius == 0) {
  const Size3 block{divide_up(detector_.size[0], most_blocks), divide_up(detector_.size[1], most_blocks), 1};
  Findings none;
  const LineIntegrals binned(integrals, StoredValues::reals, {.binning = block}, "", none);
  blocks_ = binned.grid();
  // Pixels past the last whole block are at most a block from its middle.
  block_radius_ = norm(detector_.steps() * (to_vector(block) - Vec3{1, 1, 1})) / geometry.magnification();
  const std::vector<int64_t> views = spread_over(detector_.size[2], extent_views);
  shadows_.resize(views.size());
  parallel_for(std::ssize(views), [&](int64_t index) {
    shadows_[index] = {rays_of(geometry, views[index], blocks_), geometry.views[views[index]].pixel_map(blocks_),
                       std::vector<float>(blocks_.size[0] * blocks_.size[1])};
    binned.read(views[index], {0, blocks_.size[1]}, shadows_[index].means);
  });
  find_threshold();
  std::vector<Vec3> beams;
  beams.reserve(shadows_.size());
  for (const Shadow& shadow : shadows_) beams.push_back(middle_ray(shadow.rays, blocks_).direction);
  const std::optional<double> widening = turns_about_axis ? std::nullopt : widening_of_ball(beams);
  is_bounded_ = is_bounded_ || widening;
  find_bounds(blocks_.spacing.x / geometry.magnification(), widening);
}

Ray ObjectExtent::ray_of(const ViewRays& rays, int64_t block) const {
  const int64_t row = block / blocks_.size[0];
  return rays.through(static_cast<double>(block % blocks_.size[0]), static_cast<double>(row));
}

template <typename Visit>
void ObjectExtent::each_ray(const Visit& visit) const {
  for (const auto& [rays, map, means] : shadows_) {
    for (int64_t block = 0; block < std::ssize(means); ++block) {
      if (means[block] > threshold_) visit(ray_of(rays, block));
    }
  }
}

void ObjectExtent::find_threshold() {
  std::vector<float> bends{0}, levels;
  for (const int64_t index : spread_over(std::ssize(shadows_), 8)) {
    const std::vector<float>& means = shadows_[index].means;
    levels.insert(levels.end(), means.begin(), means.end());
    for (size_t at = 2; at < means.size(); ++at)
      bends.push_back(std::abs(means[at] - 2 * means[at - 1] + means[at - 2]));
  }
  constexpr double median_bend_sigmas = 1.65;  // The median size of a second difference of white noise.
  const double noise = quantile_of(bends, 0.5) / median_bend_sigmas;
  // An open beam that is set too high lifts the air. Unlike the edge of a truncated object, air is level and low.
  constexpr double level_share = 0.02, low_share = 0.25;  // Of the range of the line integrals.
  const double lower = quantile_of(levels, 0.02), upper = quantile_of(levels, 0.12), top = quantile_of(levels, 0.999);
  const bool shows_air = upper - lower < 2 * noise + level_share * (top - lower) && upper < low_share * top;
  const double air = shows_air ? std::max(0.0, upper) : 0;
  double sum = 0, squares = 0;
  for (const Shadow& shadow : shadows_) {
    for (const double mean : shadow.means) {
      if (mean > air + 3 * noise) sum += mean - air, squares += (mean - air) * (mean - air);
    }
  }
  usual_integral_ = sum > 0 ? squares / sum : 0;
  constexpr double clear_sigmas = 6, lighting_share = 0.08;  // Uneven lighting leaves a few percent in the air.
  threshold_ = air + std::max(clear_sigmas * noise, lighting_share * usual_integral_);
}

void ObjectExtent::find_bounds(double spacing, std::optional<double> ball_widening) {
  const auto distance_of = [&](const Ray& ray) {
    return ball_widening ? norm(cross(ray.origin, ray.direction)) : distance_from_axis(nearest_to_axis(ray));
  };
  double field_radius = 0;
  for (const Shadow& shadow : shadows_) {
    const int64_t count = std::ssize(shadow.means), width = blocks_.size[0];
    for (const int64_t corner : {int64_t{0}, width - 1, count - width, count - 1})
      field_radius = std::max(field_radius, distance_of(ray_of(shadow.rays, corner)));
  }
  each_ray([&](const Ray& ray) { radius_ = std::max(radius_, distance_of(ray)); });
  // As shares of the radius. No view shows how far a truncated object reaches, so that is a guess.
  constexpr double field_edge = 0.98, whole_growth = 1.02, truncated_growth = 1.3;
  is_truncated_ = radius_ + spacing / 2 > field_edge * field_radius;
  radius_ = (is_truncated_ ? truncated_growth : whole_growth) * radius_ + spacing;
  if (ball_widening) {
    radius_ *= *ball_widening;
    heights_ = {-radius_, radius_};
    return;
  }
  each_ray([&](const Ray& ray) {
    const Vec3 nearest = nearest_to_axis(ray);
    const double half_chord = std::sqrt(radius_ * radius_ - std::pow(distance_from_axis(nearest), 2));
    const double rise = slope_of(ray) * half_chord + (detector_.size[1] > 1 ? block_radius_ : 0);
    heights_.add(nearest.y - rise);
    heights_.add(nearest.y + rise);
  });
}

bool ObjectExtent::may_hold_matter(const Vec3& point) const {
  if (distance_from_axis(point) > radius_ || !heights_.contains(point.y)) return false;
  size_t sightings = 0;
  for (const auto& [rays, map, means] : shadows_) {
    const double depth = map.w(point);
    const double column = std::round(map.u(point) / depth), row = std::round(map.v(point) / depth);
    if (!(depth > 0 && column >= 0 && row >= 0 && column < blocks_.size[0] && row < blocks_.size[1])) continue;
    if (means[std::llround(row * blocks_.size[0] + column)] <= threshold_) return false;
    ++sightings;
  }
  constexpr size_t views_per_sighting = 16;  // A point that is seen less often lies in every shadow by chance.
  return sightings > shadows_.size() / views_per_sighting;
}

bool ObjectExtent::overhangs(const Grid& volume) const {
  const Mat3 to_index = volume.to_index();
  bool passes_by = false;
  each_ray([&](const Ray& ray) { passes_by = passes_by || !meets(ray, volume, to_index, block_radius_); });
  if (passes_by || !is_bounded_ || !is_flat_) return passes_by || (is_plate_ && is_truncated_);

  // A ray through the volume may still cross matter beyond it. Then some of the voxels next to it lie in every shadow.
  for (int axis = 0; axis < 3; ++axis) {
    const int one = (axis + 1) % 3, other = (axis + 2) % 3;
    Size3 index{};
    for (const int64_t face : {int64_t{-1}, volume.size[axis]}) {
      for (const int64_t across : spread_over(volume.size[one], face_samples)) {
        for (const int64_t along : spread_over(volume.size[other], face_samples)) {
          index[axis] = face, index[one] = across, index[other] = along;
          if (may_hold_matter(volume.position(to_vector(index)))) return true;
        }
      }
    }
  }
  return false;
}

Box ObjectExtent::enclosing_plate(const Grid& volume) const {
  const Mat3 to_index = volume.to_index();
  const Interval heights = heights_of(volume);
  Box box = planes_of(volume.size, {0, volume.size[2]});
  each_ray([&](const Ray& ray) {
    constexpr double least_rise = 1e-6;  // A ray that runs along the plate never leaves it.
    const double rise = std::copysign(std::max(std::abs(ray.direction.y), least_rise), ray.direction.y);
    for (const double height : {heights.low, heights.high}) {
      const Vec3 crossing = ray.origin + (height - ray.origin.y) / rise * ray.direction;
      const Vec3 outwards =
          block_radius_ / std::abs(rise) * Vec3{std::copysign(1, crossing.x), 0, std::copysign(1, crossing.z)};
      take_in(box, to_index * (crossing + outwards - volume.origin));
    }
  });
  return box;
}

std::optional<Box> ObjectExtent::enclosing(const Grid& volume) const {
  if (is_plate_) return enclosing_plate(volume);
  if (!is_bounded_) return std::nullopt;
  const Mat3 to_index = volume.to_index();
  double steepest = 0;
  each_ray([&](const Ray& ray) {
    if (meets(ray, volume, to_index, block_radius_ + norm(volume.spacing)))
      steepest = std::max(steepest, slope_of(ray));
  });
  const Interval own = heights_of(volume);
  // Twice what a ray climbs within the object, since the outermost slices are wrong too.
  const double margin = 4 * steepest * radius_ + 2 * norm(volume.steps().rows[1]);
  const double low = std::max(heights_.low, own.low - margin), high = std::min(heights_.high, own.high + margin);

  Box box = planes_of(volume.size, {0, volume.size[2]});
  if (low > high) return box;
  each_corner({-radius_, low, -radius_}, {radius_, high, radius_},
              [&](const Vec3& point) { take_in(box, to_index * (point - volume.origin)); });
  return box;
}

Interval ObjectExtent::chord_of(const Ray& ray) const {
  const Vec3 nearest = nearest_to_axis(ray);
  const double middle = dot(nearest - ray.origin, ray.direction), miss = distance_from_axis(nearest);
  const double half =
      std::sqrt(std::max(radius_ * radius_ - miss * miss, 0.0)) / std::max(distance_from_axis(ray.direction), 1e-6);
  const Interval between =
      within_box(ray.origin, ray.direction, {-HUGE_VAL, heights_.low, -HUGE_VAL}, {HUGE_VAL, heights_.high, HUGE_VAL});
  return {std::max(middle - half, between.low), std::min(middle + half, between.high)};
}

bool ObjectExtent::is_taller_than(const Grid& volume) const {
  const Interval on_axis = within_box(volume.to_index() * (-1 * volume.origin), volume.to_index() * Vec3{0, 1, 0},
                                      {-0.5, -0.5, -0.5}, last_index(volume) + Vec3{0.5, 0.5, 0.5});
  return is_bounded_ && (heights_.low < on_axis.low || heights_.high > on_axis.high);
}

double ObjectExtent::mean_attenuation() const {
  constexpr double usual_chord = 1.6;  // Of a ball or a cylinder, in radii.
  return usual_integral_ / (usual_chord * radius_);
}

}  // namespace twinvox::ct

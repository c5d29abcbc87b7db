#include "ct/iterative/object_extent.h"

#include "core/parallel.h"
#include "core/quantile.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

constexpr int64_t most_views = 64, most_blocks = 128;

/// Whether a line comes within `margin` of the voxels.
bool meets(const Ray& ray, const Grid& volume, const Mat3& to_index, double margin) {
  const Vec3 start = to_index * (ray.origin - volume.origin), way = to_index * ray.direction;
  double from = -HUGE_VAL, to = HUGE_VAL;
  for (int axis = 0; axis < 3; ++axis) {
    const double reach = 0.5 + margin / volume.spacing[axis], speed = way[axis] == 0 ? 1e-300 : way[axis];
    const double one = (-reach - start[axis]) / speed;
    const double other = (static_cast<double>(volume.size[axis] - 1) + reach - start[axis]) / speed;
    from = std::max(from, std::min(one, other));
    to = std::min(to, std::max(one, other));
  }
  return from <= to;
}

double slope_of(const Ray& ray) {
  return std::abs(ray.direction.y) / std::max(distance_from_axis(ray.direction), 1e-6);
}

bool surrounds_y(const Geometry& geometry) {
  return tilts_of(geometry).largest_size() <= 10 && Orbit(geometry.source_angles(), 2 * pi).arc() > radians(150);
}

}  // namespace

ObjectExtent::ObjectExtent(const Source& integrals, const Geometry& geometry)
    : geometry_(geometry), detector_(integrals.grid()), blocks_(detector_), is_bounded_(surrounds_y(geometry)) {
  const Size3& size = detector_.size;
  const Size3 block{divide_up(size[0], most_blocks), divide_up(size[1], most_blocks), 1};
  const Vec3 reach = 0.5 * (to_vector(block) - Vec3{1, 1, 1});
  blocks_.origin = detector_.position(reach);
  for (int axis = 0; axis < 2; ++axis) {
    blocks_.size[axis] /= block[axis];
    blocks_.spacing[axis] *= static_cast<double>(block[axis]);
  }
  // Pixels past the last whole block are at most a block from its middle.
  block_radius_ = 2 * norm(detector_.steps() * reach) / geometry.magnification();
  for (const int64_t view : spread_over(size[2], most_views))
    shadows_.push_back({view, std::vector<float>(blocks_.size[0] * blocks_.size[1])});
  parallel_for(std::ssize(shadows_), [&](int64_t index) {
    auto& [view, means] = shadows_[index];
    std::vector<float> pixels(size[0] * size[1]);
    integrals.read(view, {0, size[1]}, pixels);
    const float share = 1 / static_cast<float>(block[0] * block[1]);
    for (int64_t row = 0; row < blocks_.size[1] * block[1]; ++row) {
      float* line = &means[row / block[1] * blocks_.size[0]];
      for (int64_t x = 0; x < block[0]; ++x) {
        for (int64_t column = 0; column < blocks_.size[0]; ++column)
          line[column] += share * pixels[row * size[0] + column * block[0] + x];
      }
    }
  });
  find_threshold();
  find_bounds();
}

Ray ObjectExtent::ray_of(const ViewRays& rays, int64_t block) const {
  const int64_t row = block / blocks_.size[0];
  return rays.through(static_cast<double>(block % blocks_.size[0]), static_cast<double>(row));
}

template <typename Visit>
void ObjectExtent::each_ray(const Visit& visit) const {
  for (const auto& [view, means] : shadows_) {
    const ViewRays rays = rays_of(geometry_, view, blocks_);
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
  // The median size of a second difference is 1.65 standard deviations of white noise.
  const double noise = quantile_of(bends, 0.5) / 1.65;
  // An open beam that is set too high lifts the air. Unlike the edge of a truncated object, air is level and low.
  const double lower = quantile_of(levels, 0.02), upper = quantile_of(levels, 0.12), top = quantile_of(levels, 0.999);
  const bool shows_air = upper - lower < 2 * noise + 0.02 * (top - lower) && upper < top / 4;
  const double air = shows_air ? std::max(0.0, upper) : 0;
  double sum = 0, squares = 0;
  for (const Shadow& shadow : shadows_) {
    for (const double mean : shadow.means) {
      if (mean > air + 3 * noise) sum += mean - air, squares += (mean - air) * (mean - air);
    }
  }
  usual_integral_ = sum > 0 ? squares / sum : 0;
  // Uneven lighting leaves a few percent in the air.
  threshold_ = air + std::max(6 * noise, 0.08 * usual_integral_);
}

void ObjectExtent::find_bounds() {
  double field_radius = 0;
  for (const Shadow& shadow : shadows_) {
    const ViewRays rays = rays_of(geometry_, shadow.view, blocks_);
    const int64_t count = std::ssize(shadow.means), width = blocks_.size[0];
    for (const int64_t corner : {int64_t{0}, width - 1, count - width, count - 1})
      field_radius = std::max(field_radius, distance_from_axis(nearest_to_axis(ray_of(rays, corner))));
  }
  each_ray([&](const Ray& ray) { radius_ = std::max(radius_, distance_from_axis(nearest_to_axis(ray))); });
  // No view shows how far a truncated object reaches.
  const double spacing = blocks_.spacing.x / geometry_.magnification();
  is_truncated_ = radius_ + spacing / 2 > 0.98 * field_radius;
  radius_ = (is_truncated_ ? 1.3 : 1.02) * radius_ + spacing;
  each_ray([&](const Ray& ray) {
    const Vec3 nearest = nearest_to_axis(ray);
    const double half_chord = std::sqrt(radius_ * radius_ - std::pow(distance_from_axis(nearest), 2));
    const double rise = slope_of(ray) * half_chord + (detector_.size[1] > 1 ? block_radius_ : 0);
    heights_.add(nearest.y - rise);
    heights_.add(nearest.y + rise);
  });
}

bool ObjectExtent::may_hold_matter(const Vec3& point, std::span<const PixelMap> maps) const {
  if (distance_from_axis(point) > radius_ || !heights_.contains(point.y)) return false;
  size_t sightings = 0;
  for (size_t index = 0; index < maps.size(); ++index) {
    const double depth = maps[index].w(point);
    const double column = std::round(maps[index].u(point) / depth), row = std::round(maps[index].v(point) / depth);
    if (!(depth > 0 && column >= 0 && row >= 0 && column < blocks_.size[0] && row < blocks_.size[1])) continue;
    if (shadows_[index].means[std::llround(row * blocks_.size[0] + column)] <= threshold_) return false;
    ++sightings;
  }
  return sightings > maps.size() / 16;
}

bool ObjectExtent::overhangs(const Grid& volume) const {
  const Mat3 to_index = volume.to_index();
  bool passes_by = false;
  each_ray([&](const Ray& ray) { passes_by = passes_by || !meets(ray, volume, to_index, block_radius_); });
  if (passes_by || !is_bounded_ || geometry_.cylinder_radius != 0) return passes_by;

  // A ray through the volume may still cross matter beyond it. Then some of the voxels next to it lie in every shadow.
  std::vector<PixelMap> maps;
  maps.reserve(shadows_.size());
  for (const Shadow& shadow : shadows_) maps.push_back(geometry_.views[shadow.view].pixel_map(blocks_));
  for (int axis = 0; axis < 3; ++axis) {
    const int one = (axis + 1) % 3, other = (axis + 2) % 3;
    Size3 index{};
    for (const int64_t face : {int64_t{-1}, volume.size[axis]}) {
      for (const int64_t across : spread_over(volume.size[one], 32)) {
        for (const int64_t along : spread_over(volume.size[other], 32)) {
          index[axis] = face, index[one] = across, index[other] = along;
          if (may_hold_matter(volume.position(to_vector(index)), maps)) return true;
        }
      }
    }
  }
  return false;
}

std::optional<Box> ObjectExtent::enclosing(const Grid& volume) const {
  if (!is_bounded_) return std::nullopt;
  const Mat3 to_index = volume.to_index();
  double steepest = 0;
  each_ray([&](const Ray& ray) {
    if (meets(ray, volume, to_index, block_radius_ + norm(volume.spacing)))
      steepest = std::max(steepest, slope_of(ray));
  });
  Interval own;
  each_corner({}, last_index(volume), [&](const Vec3& index) { own.add(volume.position(index).y); });
  // Twice what a ray climbs within the object, since the outermost slices are wrong in their turn.
  const double margin = 4 * steepest * radius_ + 2 * norm(volume.steps().rows[1]);
  const double low = std::max(heights_.low, own.low - margin), high = std::min(heights_.high, own.high + margin);

  Box box = planes_of(volume.size, {0, volume.size[2]});
  if (low > high) return box;
  each_corner({-radius_, low, -radius_}, {radius_, high, radius_}, [&](const Vec3& point) {
    const Vec3 index = to_index * (point - volume.origin);
    for (int axis = 0; axis < 3; ++axis) {
      const double at = std::clamp<double>(index[axis], -1e6, 1.1e6);
      box[axis].begin = std::min<int64_t>(box[axis].begin, std::llround(std::floor(at + 0.01)));
      box[axis].end = std::max<int64_t>(box[axis].end, std::llround(std::ceil(at - 0.01)) + 1);
    }
  });
  return box;
}

double ObjectExtent::mean_attenuation() const {
  constexpr double usual_chord = 1.6;  // Of a ball or a cylinder, in radii.
  return usual_integral_ / (usual_chord * radius_);
}

}  // namespace twinvox::ct

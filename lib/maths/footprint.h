#pragma once

#include "maths/joseph.h"

// The distance-driven projector of De Man and Basu (2004). A pixel's beam crosses the same planes as Joseph's ray, and
// on each a voxel counts by its share of the beam's footprint. The footprints of a rolled detector are sheared line by
// line, as in Catmull and Smith's two passes (1980), so that they still tile the plane and leave no holes.

namespace twinvox {

/// A beam in voxel indices. On the planes across `along`, its footprint has two sides along the axis a.
struct BeamShape {
  VoxelRay ray;
  int along = 0, a = 2, b = 1;
  int rising = 1;        ///< The other two sides follow this index of the detector: 0 for the column, 1 for the row.
  double width[2] = {};  ///< On a and b, as far from the source as the pixel is.
  double shear = 0;      ///< How far those sides move on a for each step on b.
  double slant = 0;      ///< How many pixels higher on b the next footprint along a lies.
  double angle = 0;      ///< What the pixel subtends at the source, over the cosine at which the ray meets the planes.
};

TWINVOX_HOST_DEVICE BeamShape beam_shape(const ViewRays& view, const VoxelFrame& frame, int64_t column, int64_t row) {
  const VoxelRay ray = voxel_ray(view, frame, column, row);
  const int along = main_axis(ray.span);
  const auto u = static_cast<double>(column), v = static_cast<double>(row);
  const Vec3 across = frame.to_index * (view.pixel(u + 0.5, v) - view.pixel(u - 0.5, v));
  const Vec3 down = frame.to_index * (view.pixel(u, v + 0.5) - view.pixel(u, v - 0.5));
  const double inverse = 1 / ray.span[along];
  const Vec3 sides[2] = {across - across[along] * inverse * ray.span, down - down[along] * inverse * ray.span};

  // One of the four choices has a shear and a slant of at most 1. The margin lets a roll of 45° keep to one choice.
  constexpr double most_shear = 1.1;
  BeamShape shape{ray, along};
  for (int choice = 0; choice < 4; ++choice) {
    shape.a = choice < 2 ? level_axis(along) : upright_axis(along);
    shape.b = 3 - along - shape.a;
    shape.rising = choice == 0 || choice == 3 ? 1 : 0;
    const Vec3 side = shape.rising == 1 ? sides[1] : sides[0], other = shape.rising == 1 ? sides[0] : sides[1];
    const double rise = side[shape.b], most = most_shear * std::fabs(rise);
    if (!(rise != 0 && std::fabs(side[shape.a]) <= most && std::fabs(other[shape.b]) <= most)) continue;
    shape.shear = side[shape.a] / rise;
    shape.slant = other[shape.b] / rise;
    shape.width[0] = std::fabs(other[shape.a] - shape.shear * other[shape.b]);
    shape.width[1] = std::fabs(rise);
    break;
  }
  if (ray.has_source) shape.angle = (norm(across) > norm(down) ? norm(across) : norm(down)) * std::fabs(inverse);
  return shape;
}

/// Where a beam crosses one plane.
struct Footprint {
  /// In voxels. A narrower one would be lost in the rounding of its centre.
  static constexpr float least_width = 1e-3F;

  float centre[2], width[2], shear;

  /// How much of the voxel at `index` lies within an interval.
  static TWINVOX_HOST_DEVICE float overlap(float middle, float length, float index) {
    return std::fmax(std::fmin(0.5F * (1 + length) - std::fabs(index - middle), std::fmin(length, 1.0F)), 0.0F);
  }
  /// It touches the voxels that are nearer than this to its centre, on a or b.
  TWINVOX_HOST_DEVICE float reach(int side) const { return (1 + width[side]) / 2; }
  TWINVOX_HOST_DEVICE float centre_on(float line) const { return centre[0] + shear * (line - centre[1]); }
  /// The part of its area that the voxel at i on a and j on b takes.
  TWINVOX_HOST_DEVICE float area_in(float i, float j) const {
    return overlap(centre_on(j), width[0], i) * overlap(centre[1], width[1], j);
  }
  TWINVOX_HOST_DEVICE float area() const { return width[0] * width[1]; }
};

/// What the projector and its transpose need of a pixel. The arrays are for the axes a and b.
struct Beam {
  int along = 0, a = 2;
  int first = 0, last = -1;  ///< The planes on which it may touch the volume.
  float at_zero[2] = {}, slope[2] = {}, width_at_zero[2] = {}, widening[2] = {};
  float shear = 0;
  float step = 0;  ///< Its length between planes.

  TWINVOX_HOST_DEVICE int b() const { return 3 - along - a; }
  TWINVOX_HOST_DEVICE Footprint on(float plane) const {
    return {{at_zero[0] + slope[0] * plane, at_zero[1] + slope[1] * plane},
            {std::fmax(width_at_zero[0] + widening[0] * plane, Footprint::least_width),
             std::fmax(width_at_zero[1] + widening[1] * plane, Footprint::least_width)},
            shear};
  }
};

TWINVOX_HOST_DEVICE Beam beam_of(const BeamShape& shape, const VoxelFrame& frame) {
  const VoxelRay& ray = shape.ray;
  const int along = shape.along;
  Beam beam{along, shape.a};
  if (ray.span[along] == 0) return beam;
  const Vec3 size{static_cast<double>(frame.size[0]), static_cast<double>(frame.size[1]),
                  static_cast<double>(frame.size[2])};
  // A width on a plane is the pixel's times scale + growth × plane.
  const double inverse = 1 / ray.span[along], growth = ray.has_source ? inverse : 0;
  const double scale = ray.has_source ? -ray.start[along] * inverse : 1;
  double low = ray.lowest(along) > 0 ? ray.lowest(along) : 0;
  double high = ray.highest(along) < size[along] - 1 ? ray.highest(along) : size[along] - 1;
  TWINVOX_UNROLL
  for (int side = 0; side < 2; ++side) {
    const int axis = side == 0 ? shape.a : shape.b;
    const double slope = ray.span[axis] * inverse, at_zero = ray.start[axis] - slope * ray.start[along];
    beam.at_zero[side] = static_cast<float>(at_zero);
    beam.slope[side] = static_cast<float>(slope);
    beam.width_at_zero[side] = static_cast<float>(shape.width[side] * scale);
    beam.widening[side] = static_cast<float>(shape.width[side] * growth);

    const double shear = side == 0 ? std::fabs(shape.shear) : 0;
    const double half = (shape.width[side] + shear * shape.width[1]) / 2, reach = 1 + shear / 2 + half * scale;
    TWINVOX_UNROLL
    for (int end = 0; end < 2; ++end) {
      // It is within that end of the axis while room + gain × plane is positive.
      const double room = reach + (end == 0 ? at_zero : size[axis] - 1 - at_zero);
      const double gain = half * growth + (end == 0 ? slope : -slope);
      if (room + gain * low < 0 && room + gain * high < 0) return beam;
      if (room + gain * low < 0) low = -room / gain;
      if (room + gain * high < 0) high = -room / gain;
    }
  }
  if (!(low <= high)) return beam;
  beam.first = static_cast<int>(std::ceil(low));
  beam.last = static_cast<int>(high);
  beam.shear = static_cast<float>(shape.shear);
  beam.step = static_cast<float>(ray.length * std::fabs(inverse));
  return beam;
}

}  // namespace twinvox

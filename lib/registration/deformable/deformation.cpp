#include "registration/deformable/deformation.h"

#include "core/parallel.h"
#include "numerics/spline_grid.h"

namespace twinvox::registration {
namespace {

/// One lies in the middle, so that finer knots include the coarser ones.
Grid knots_over(const Grid& fixed, double knot_mm) {
  Size3 size;
  for (int axis = 0; axis < 3; ++axis)
    size[axis] = 2 * static_cast<int64_t>(std::ceil(fixed.size[axis] * fixed.spacing[axis] / (2 * knot_mm))) + 3;
  return lattice_around(grid_centre(fixed), fixed, size, knot_mm);
}

/// A spline is the sum of five of half its width.
BandedMap subdivision(int coarse, int fine) {
  constexpr float weights[] = {0.125F, 0.5F, 0.75F, 0.5F, 0.125F};
  std::vector<BandedMap::Entry> entries;
  for (int knot = 0; knot < coarse; ++knot) {
    for (int k = 0; k < 5; ++k) {
      const int child = fine / 2 + 2 * (knot - coarse / 2) + k - 2;
      if (child >= 0 && child < fine) entries.push_back({child, knot, weights[k]});
    }
  }
  return {fine, coarse, entries};
}

}  // namespace

Grid lattice_around(const Vec3& centre, const Grid& like, const Size3& size, double voxel_mm) {
  Grid grid = centred_grid(size, {voxel_mm, voxel_mm, voxel_mm}, like.direction);
  grid.origin = grid.origin + centre;
  return grid;
}

Deformation::Deformation(const Grid& fixed, const Affine& linear, double knot_mm)
    : fixed_(fixed), linear_(linear), knots_(knots_over(fixed, knot_mm)) {
  coefficients.resize(3 * knots_.samples());
}

void Deformation::map_coefficients(const std::array<BandedMap, 3>& maps) {
  const Int3 from{maps[0].inputs, maps[1].inputs, maps[2].inputs};
  std::vector<float> mapped;
  for (int component = 0; component < 3; ++component) {
    Int3 size = from;
    std::vector<float> values =
        map_lines(std::span(coefficients).subspan(component * from.product(), from.product()), size, 0, maps[0]);
    for (const int axis : {1, 2}) values = map_lines(values, size, axis, maps[axis]);
    mapped.insert(mapped.end(), values.begin(), values.end());
  }
  coefficients = std::move(mapped);
}

void Deformation::refine() {
  const Int3 coarse = as_int3(knots_.size);
  knots_ = knots_over(fixed_, knots_.spacing.x / 2);
  const Int3 fine = as_int3(knots_.size);
  map_coefficients({subdivision(coarse.x, fine.x), subdivision(coarse.y, fine.y), subdivision(coarse.z, fine.z)});
}

void Deformation::smooth() {
  const auto blur = [&](int axis) {
    const auto count = static_cast<int>(knots_.size[axis]);
    return gaussian_map(count, centred_positions(count, 1, count), 0.7, 3, Beyond::repeated);
  };
  map_coefficients({blur(0), blur(1), blur(2)});
}

std::array<BandedMap, 3> Deformation::maps_to(const Grid& grid) const {
  const Vec3 first = inverse(index_to_world(grid))(knots_.origin);
  std::array<BandedMap, 3> maps;
  for (int axis = 0; axis < 3; ++axis) {
    const auto count = static_cast<int>(grid.size[axis]);
    maps[axis] = spline_map({static_cast<int>(knots_.size[axis]), knots_.spacing.x / grid.spacing[axis], first[axis]},
                            centred_positions(count, 1, count));
  }
  return maps;
}

DisplacementField Deformation::field() const {
  const std::array<BandedMap, 3> maps = maps_to(fixed_);
  const int64_t width = fixed_.size[0], plane = width * fixed_.size[1], knots = knots_.samples();
  const Mat3 to_moving = linear_.matrix * fixed_.direction;
  const Vec3 along_row = linear_.matrix * fixed_.step(0) - fixed_.step(0);
  const Samples shifts(3 * fixed_.samples());
  for (int component = 0; component < 3; ++component) {
    std::vector<float> values(knots);
    for (int64_t at = 0; at < knots; ++at) {
      values[at] = static_cast<float>(
          dot(to_moving.rows[component], {coefficients[at], coefficients[at + knots], coefficients[at + 2 * knots]}));
    }
    Int3 size = as_int3(knots_.size);
    for (const int axis : {0, 1}) values = map_lines(values, size, axis, maps[axis]);
    parallel_for(fixed_.size[2], [&](int64_t z) {
      float* const out = shifts.data() + component * fixed_.samples() + z * plane;
      for (int64_t y = 0; y < fixed_.size[1]; ++y) {
        const Vec3 start = fixed_.position(to_vector({0, y, z}));
        const double first = (linear_(start) - start)[component], step = along_row[component];
        for (int x = 0; x < width; ++x) out[y * width + x] = static_cast<float>(first + x * step);
      }
      add_mapped(values.data(), plane, maps[2], z, out);
    });
  }
  return {fixed_, shifts};
}

}  // namespace twinvox::registration

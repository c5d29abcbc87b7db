#include "registration/deformable/level_pair.h"

#include "core/interval.h"

namespace twinvox::registration {
namespace {

/// Catmull and Rom's cubic, which passes through the samples without a prefilter.
constexpr SplineBasis sharp_basis{
    {{0, 1, 0, 0}, {-0.5F, 0, 0.5F, 0}, {1, -2.5F, 2, -0.5F}, {-0.5F, 1.5F, -1.5F, 0.5F}}};

void place(Loops& loops, const PyramidLevel& level, const Affine& transform, const Grid& grid, float* values,
           float* trust) {
  const auto mirrored = [&](const Samples& samples) { return Buffer<const float>::mirror(loops, samples.all()); };
  const Buffer<const float> from = mirrored(level.values), trusted = mirrored(level.trust);
  const auto [matrix, offset] = inverse(index_to_world(level.grid)) * transform * index_to_world(grid);
  const IndexMap to_index{{narrowed(matrix.rows[0]), narrowed(matrix.rows[1]), narrowed(matrix.rows[2])},
                          narrowed(offset)};
  constexpr float margin = -0.5F;  // The weight fades out at the image's very faces.
  const Target target{as_int3(level.grid.size), from.data(), trusted.data(), margin, sharp_basis};
  loops.for_each(as_int3(grid.size), PlaceLevel{target, to_index, values, trust});
}

}  // namespace

LevelBoxes::LevelBoxes(const Pyramid& fixed_image, const Pyramid& moving_image, const Deformation& deformation,
                       double voxel_mm, int slack) {
  constexpr double rim = 2;  // Voxels over which the blurred edge of a mask still counts.
  const Grid& whole = fixed_image.grid();
  Box box = fixed_image.statistics().bounds;
  Size3 size;
  for (int axis = 0; axis < 3; ++axis) {
    const auto wider = static_cast<int64_t>(std::ceil(rim * voxel_mm / whole.spacing[axis]));
    box[axis] = intersection({box[axis].begin - wider, box[axis].end + wider}, {0, whole.size[axis]});
    size[axis] = std::max<int64_t>(2, std::llround(box[axis].size() * whole.spacing[axis] / voxel_mm));
  }
  fixed = lattice_around(grid_centre(part_of(whole, box)), whole, size, voxel_mm);

  const Affine to_fixed = inverse(deformation.linear() * index_to_world(fixed)) * index_to_world(moving_image.grid());
  const int64_t knots = deformation.knots().samples();
  for (int axis = 0; axis < 3; ++axis) {
    Interval covered;
    for (const Vec3& corner : corners_of(moving_image.grid())) covered.add(to_fixed(corner)[axis]);
    const auto [least, most] = std::ranges::minmax(std::span(deformation.coefficients).subspan(axis * knots, knots));
    // Two voxels beyond the image, so that what is shifted out of the box loses its weight.
    const double low = std::max(covered.low - 2, std::floor(least / voxel_mm) - slack);
    const double high = std::min(covered.high + 2, size[axis] - 1 + std::ceil(most / voxel_mm) + slack);
    box[axis] = {std::llround(low), std::max(std::llround(low) + 2, std::llround(high) + 1)};
  }
  moving = part_of(fixed, box);
}

LevelPair::LevelPair(Loops& backend_loops, const LevelBoxes& boxes, const PyramidLevel& fixed_level,
                     const PyramidLevel& moving_level, const Deformation& deformation)
    : loops(backend_loops),
      to_voxels(loops, deformation.maps_to(boxes.fixed)),
      to_knots(loops, transposed(deformation.maps_to(boxes.fixed))),
      fixed(loops, boxes.fixed.samples()),
      moving(loops, boxes.moving.samples()),
      fixed_trust(loops, boxes.fixed.samples()),
      moving_trust(loops, boxes.moving.samples()),
      weights(loops, boxes.fixed.samples()),
      shift_values(loops, 3 * boxes.fixed.samples()),
      scratch(loops, 3 * std::max(to_voxels.scratch_floats(), to_knots.scratch_floats())) {
  const Vec3 corner = inverse(index_to_world(boxes.moving))(boxes.fixed.origin);
  shifts = {as_int3(boxes.fixed.size), as_int3(boxes.moving.size),
            narrowed({std::round(corner.x), std::round(corner.y), std::round(corner.z)}), shift_values.data()};
  place(loops, fixed_level, {}, boxes.fixed, fixed.data(), fixed_trust.data());
  place(loops, moving_level, deformation.linear(), boxes.moving, moving.data(), moving_trust.data());
}

std::array<BandedMap, 3> gaussian_maps(Int3 size, int stride, double sigma_voxels) {
  constexpr double reach = 2.6;  // Standard deviations.
  const auto along = [=](int count) {
    return gaussian_map(count, centred_positions(divide_up(count, stride), stride, count), sigma_voxels, reach,
                        Beyond::omitted);
  };
  return {along(size.x), along(size.y), along(size.z)};
}

void LevelPair::weigh() {
  loops.for_each(shifts.fixed_size, WeighOverlap{shifts, fixed_trust.data(), moving_trust.data(), weights.data()});
  total_weight = loops.sum(voxels(), Magnitude{weights.data()});
}

}  // namespace twinvox::registration

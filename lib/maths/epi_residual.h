#pragma once

#include "maths/epi_warp.h"

// The comparison of an acquired volume with its prediction, in the space where it was acquired.

namespace twinvox {

/// How many voxels beyond the mask each stage works. Each needs a margin around the next.
inline constexpr int corrected_reach = 6, rendered_reach = 4, compared_reach = 1;

/// The columns of the least-squares problem: three translations, three right-handed rotations about the centre of the
/// scanner's axes, the field's terms, and then these.
enum class Extra { prediction, one, residual };
inline constexpr int rigid_parameters = 6;

TWINVOX_HOST_DEVICE constexpr int column_of(Extra extra, int terms) {
  return rigid_parameters + terms + static_cast<int>(extra);
}
TWINVOX_HOST_DEVICE constexpr int column_count(int terms) { return column_of(Extra::residual, terms) + 1; }
/// Products of columns are stored as a lower triangle, by rows.
TWINVOX_HOST_DEVICE constexpr int product_of(int row, int column) { return row * (row + 1) / 2 + column; }
TWINVOX_HOST_DEVICE constexpr int product_count(int terms) { return product_of(column_count(terms), 0); }

/// Beyond the outermost voxels a prediction is a guess. Signal that piled up or was smeared out says little about
/// where it came from.
TWINVOX_HOST_DEVICE bool is_comparable(const CentredGrid& grid, Float3 reference_index, float density) {
  constexpr float reach_voxels = 0.1F, least_density = 0.33F, most_density = 3;
  return (grid.excess(reference_index) <= reach_voxels) & (density > least_density) & (density < most_density);
}

/// Per mm, by differences of the fourth order. NaN beside a voxel that was not rendered.
TWINVOX_HOST_DEVICE Float3 gradient_at(const float* volume, const CentredGrid& grid, Int3 voxel) {
  const float* centre = volume + offset_of(voxel, grid.size);
  const auto along = [&](int axis) {
    const std::int64_t stride = stride_of(axis, grid.size);
    const int before = voxel[axis], after = grid.size[axis] - 1 - before;
    const auto across = [&](int reach) {
      return centre[(reach < after ? reach : after) * stride] - centre[-(reach < before ? reach : before) * stride];
    };
    return (8 * across(1) - across(2)) * (1 / (12 * grid.step(axis)));
  };
  return {along(0), along(1), along(2)};
}

/// The step in the reference's indices that moving an acquired voxel half way to the next slice would make, if that
/// slice had the same pose.
TWINVOX_HOST_DEVICE Float3 half_slice_step(const EpiWarp& warp, const CentredGrid& grid, const float* shifts,
                                           Int3 voxel) {
  const float* shift = shifts + offset_of(voxel, grid.size);
  const std::int64_t stride = grid.slice_voxels();
  const float shear = voxel.z > 0 && voxel.z + 1 < grid.size.z ? 0.5F * (shift[stride] - shift[-stride]) : 0;
  const Float3 step = Float3{0, 0, grid.spacing.z} + (shear * dot(grid.spacing, warp.along)) * warp.along;
  return grid.index(0.5F * warp.rotated_back(step)) - grid.centre();
}

struct ComparedVoxel {
  Float3 source, gradient;
  float density = 1, predicted = 0, observed = 0;

  TWINVOX_HOST_DEVICE bool is_usable() const { return !std::isnan(gradient.x + gradient.y + gradient.z); }
};

/// One volume's images, in the space where it was acquired.
struct ComparedVolume {
  const float* observed;
  const float* rendered;
  const float* shifts;
  const std::uint8_t* compared;
  /// The gradient across slices, where each has a pose of its own and their differences would mislead. Else null.
  const float* across = nullptr;
};

TWINVOX_HOST_DEVICE ComparedVoxel comparison_at(const EpiWarp& warp, const CentredGrid& grid,
                                                const ComparedVolume& volume, Int3 voxel) {
  const std::int64_t offset = offset_of(voxel, grid.size);
  Float3 gradient = gradient_at(volume.rendered, grid, voxel);
  if (volume.across != nullptr) gradient.z = volume.across[offset];
  return {source_of(warp, grid, voxel, volume.shifts[offset]), gradient, density_at(warp, grid, volume.shifts, voxel),
          volume.rendered[offset], volume.observed[offset]};
}

/// Writes one row of the least-squares problem: how the prediction changes with each parameter, and the extras.
template <int terms>
TWINVOX_HOST_DEVICE void write_columns(const EpiWarp& warp, const ComparedVoxel& voxel, float* columns, int stride) {
  const Float3 rotation = cross(voxel.gradient, voxel.source);
  const float rigid[] = {-voxel.gradient.x, -voxel.gradient.y, -voxel.gradient.z, rotation.x, rotation.y, rotation.z};
  const auto put = [&](std::int64_t column, float value) { columns[column * stride] = value; };
  TWINVOX_UNROLL
  for (int k = 0; k < rigid_parameters; ++k) put(k, rigid[k]);
  if constexpr (terms > 0) {
    const Monomials<Sloped> basis = sloped_monomials(voxel.source, warp.along);
    const float moved = -warp.mm_per_hz * dot(voxel.gradient, warp.along);
    const float spread = -warp.mm_per_hz * voxel.predicted * voxel.density;
    TWINVOX_UNROLL
    for (int k = 0; k < terms; ++k) {
      put(rigid_parameters + k, moved * basis.terms[k].value + spread * basis.terms[k].slope);
    }
  }
  put(column_of(Extra::prediction, terms), voxel.predicted);
  put(column_of(Extra::one, terms), 1);
  put(column_of(Extra::residual, terms), voxel.observed - voxel.predicted);
}

}  // namespace twinvox

#pragma once

#include <span>
#include <vector>

#include "core/parallel.h"
#include "dwi/acquisition/pose.h"
#include "maths/spline.h"
#include "numerics/conversions.h"

// Work on single volumes that is done once, on the host.

namespace twinvox {

/// Gaussians are cut at this many standard deviations, which leaves out 0.3% of their weight.
inline constexpr double gaussian_reach = 3;
inline constexpr double fwhm_per_sigma = 2.3548200450309493;  // √(8 ln 2)

Taps gaussian_taps(double sigma_voxels);

/// Smooths by a Gaussian of `sigma` voxels of `to`, and samples at them. The grids share their centre.
std::vector<float> shrunk(std::span<const float> volume, const CentredGrid& from, const CentredGrid& to, double sigma);

/// The volume, followed by the three components of its cubic spline's gradient, per mm.
std::vector<float> with_gradient(std::span<const float> volume, const CentredGrid& grid);

/// Of the volume's cubic spline, padded for sample_spline().
std::vector<float> spline_coefficients(std::span<const float> volume, Int3 size);

/// Samples the cubic spline of `volume` at `place` of each voxel of `to`.
std::vector<float> resampled(std::span<const float> volume, const CentredGrid& from, const Pose& place,
                             const CentredGrid& to);

/// The share of the `voxels` of `to` that `place` takes into the field of view of `from`.
double covered_share(std::span<const int64_t> voxels, const CentredGrid& to, const Pose& place,
                     const CentredGrid& from);

/// The number of steps along the axes from each voxel to the mask, up to 255.
std::vector<std::uint8_t> distance_to(std::span<const std::uint8_t> mask, Int3 size);

/// Fills planes at the ends of x and y that hold only zeros, as some scanners leave them.
void fill_empty_planes(std::span<float> volume, Int3 size, int phase_encoding_axis);

/// Calls `visit(voxel, offset)` for each voxel, on many threads.
template <typename Visit>
void each_voxel(const CentredGrid& grid, Visit visit) {
  parallel_for(grid.size.z, [&](int64_t z) {
    for (Int3 voxel{0, 0, static_cast<int>(z)}; voxel.y < grid.size.y; ++voxel.y) {
      for (voxel.x = 0; voxel.x < grid.size.x; ++voxel.x) visit(voxel, offset_of(voxel, grid.size));
    }
  });
}

/// Calls `visit` with the offset of each voxel that shares a face with this one.
template <typename Visit>
void each_neighbour(int64_t at, Int3 size, Visit visit) {
  const Int3 voxel = voxel_at(at, size);
  for (int axis = 0; axis < 3; ++axis) {
    if (voxel[axis] > 0) visit(at - stride_of(axis, size));
    if (voxel[axis] + 1 < size[axis]) visit(at + stride_of(axis, size));
  }
}

inline double cell_volume(const CentredGrid& grid) { return double{grid.step(0)} * grid.step(1) * grid.step(2); }

}  // namespace twinvox

#pragma once

#include "maths/centred_grid.h"
#include "maths/largest_eigenvectors.h"

// Denoising by the optimal shrinkage of singular values (Gavish and Donoho, IEEE Trans. Inf. Theory 2017, 63:2137), in
// patches whose noise is known beforehand. Their rule for the operator norm gives each component the strength that it
// had without noise. That for the Frobenius norm shrinks further, for errors that the mean over the patches removes
// anyway, and lowers FA by over half as much again.

namespace twinvox {

struct Patch {
  Int3 corner;
  float noise = 0;  ///< A standard deviation, above zero.
};

/// Some consecutive planes of a series, with the volumes of each voxel side by side. Plane z lies at z modulo their
/// number, so that a slab leaves the next one what they share.
struct PlaneRing {
  Int3 size;
  int volumes = 0;
  float *samples = nullptr, *sums = nullptr;  ///< A padded row for each voxel.
  float* weights = nullptr;                   ///< Of the sums.

  TWINVOX_HOST_DEVICE int place_of(Int3 voxel) const {
    return static_cast<int>(offset_of(voxel.with(2, voxel.z % size.z), size));
  }
  TWINVOX_HOST_DEVICE std::int64_t row_at(int place) const { return std::int64_t{place} * padded_row(volumes); }
};

/// Puts planes into the ring. The step runs over volumes × voxels of a plane × planes.
struct EnterPlanes {
  PlaneRing ring;
  int first_plane, planes;
  const float* by_volume;  ///< All these planes of one volume, and then of the next.

  TWINVOX_HOST_DEVICE void operator()(Int3 at, int /*offset*/) const {
    const int place = ring.place_of({0, 0, first_plane + at.z}) + at.y;
    const std::int64_t element = ring.row_at(place) + at.x;
    ring.samples[element] = by_volume[(std::int64_t{at.x} * planes + at.z) * ring.size.x * ring.size.y + at.y];
    ring.sums[element] = 0;
    if (at.x == 0) ring.weights[place] = 0;
  }
};

/// The reverse, with the mean of the patches' estimates in place of each sample within the mask.
struct LeavePlanes {
  PlaneRing ring;
  int first_plane, planes;
  const std::uint8_t* mask;  ///< A whole volume.
  float* by_volume;

  TWINVOX_HOST_DEVICE void operator()(Int3 at, int /*offset*/) const {
    const int place = ring.place_of({0, 0, first_plane + at.z}) + at.y, plane = ring.size.x * ring.size.y;
    const std::int64_t element = ring.row_at(place) + at.x;
    const float weight = ring.weights[place];
    const bool is_denoised = weight > 0 && mask[(first_plane + at.z) * plane + at.y] != 0;
    by_volume[(std::int64_t{at.x} * planes + at.z) * plane + at.y] =
        is_denoised ? ring.sums[element] / weight : ring.samples[element];
  }
};

/// Adds each patch's estimate to the ring's sums. No two of the patches may overlap.
struct ShrinkPatch {
  static constexpr int gpu_threads = 128;

  TeamScratch scratch;
  PlaneRing ring;
  Int3 extent;
  const Patch* patches;

  static std::int64_t scratch_floats(int volumes, Int3 extent) {
    const auto voxels = static_cast<int>(extent.product());
    return eigenvector_scratch(volumes) + (2 * std::int64_t{voxels} + 2) * padded_row(volumes) + padded_row(voxels);
  }

  template <typename Team>
  TWINVOX_HOST_DEVICE void operator()(std::int64_t item, Team team, float* own) const {
    using Floats = typename Team::Floats;
    const int volumes = ring.volumes, stride = padded_row(volumes), voxels = extent.x * extent.y * extent.z;
    const LargestEigenvectors<Team> eigen(team, volumes, own);
    float *centred = own + eigenvector_scratch(volumes), *components = centred + std::int64_t{voxels} * stride;
    float *means = components + std::int64_t{voxels} * stride, *gains = means + stride;
    int* places = reinterpret_cast<int*>(gains + stride);

    const Patch patch = patches[item];
    each_index(team, voxels, [&](int n) {
      places[n] = ring.place_of({patch.corner.x + n % extent.x, patch.corner.y + n / extent.x % extent.y,
                                 patch.corner.z + n / (extent.x * extent.y)});
    });
    // In these units the eigenvalues of pure noise lie below (1 + √β)².
    const float unit = patch.noise * std::sqrt(voxels - 1.0F), beta = static_cast<float>(volumes) / (voxels - 1);
    each_floats(team, 0, stride, [&](int m) {
      Floats mean{};
      for (int n = 0; n < voxels; ++n) mean += Team::at(ring.samples + ring.row_at(places[n]) + m);
      Team::at(means + m) = mean *= 1.0F / voxels;
      for (int n = 0; n < voxels; ++n)
        Team::at(centred + (n * stride + m)) =
            (1 / unit) * (Team::at(ring.samples + ring.row_at(places[n]) + m) - mean);
    });
    multiply(team, stride, voxels, stride, {centred, 1, stride}, centred, stride, eigen.matrix(), stride);
    const int count = eigen.solve((1 + std::sqrt(beta)) * (1 + std::sqrt(beta)));

    const auto factor_of = [&](int k) {
      const float inverse = 1 / eigen.values()[k], rest = 1 - (beta + 1) * inverse;
      return std::sqrt(std::fabs(rest + std::sqrt(clamped(rest * rest - 4 * beta * inverse * inverse, 0.0F, 1.0F))) /
                       2);
    };
    float* scaled = eigen.matrix();  // Each vector as a row, times its factor over its squared length.
    each_index(team, count, [&](int k) {
      float squares = 0;
      for (int m = 0; m < volumes; ++m) squares += eigen.vectors()[m * stride + k] * eigen.vectors()[m * stride + k];
      const float gain = (gains[k] = factor_of(k)) * unit / squares;
      for (int m = 0; m < stride; ++m) scaled[k * stride + m] = gain * eigen.vectors()[m * stride + k];
    });
    float kept = 0;
    for (int k = 0; k < count; ++k) kept += gains[k];
    const float weight = 1 / (1 + kept);
    multiply(team, voxels, volumes, count, {centred, stride, 1}, eigen.vectors(), stride, components, stride);
    multiply(team, voxels, count, volumes, {components, stride, 1}, scaled, stride, [&](int n, int m, Floats value) {
      Team::at(ring.sums + ring.row_at(places[n]) + m) += weight * (Team::at(means + m) + value);
    });
    each_index(team, voxels, [&](int n) { ring.weights[places[n]] += weight; });
  }
};

}  // namespace twinvox

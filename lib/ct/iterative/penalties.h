#pragma once

#include <optional>
#include <string>

#include "backend/loops.h"
#include "ct/geometry/geometry.h"
#include "numerics/conversions.h"

namespace twinvox::ct {

/// The cost is ½ Σ weight (Ax − p)² + ½ tikhonov Σ x² + ½ laplacian Σ |∇x|² + variation Σ √(|∇x|² + smoothing²).
struct Penalties {
  double tikhonov = 0, laplacian = 0, variation = 0, smoothing = 1e-3;

  bool diffuse() const { return laplacian > 0 || variation > 0; }
};

/// Runs a step that has Neighbours, a few slices at a time.
template <typename Step>
void for_each_voxel(Loops& loops, const Size3& size, Step step) {
  constexpr int64_t most_voxels = int64_t{1} << 30;
  for (const Range slices : split({0, size[2]}, std::max<int64_t>(most_voxels / (size[0] * size[1]), 1))) {
    step.around = {as_int3(size), static_cast<int>(slices.begin)};
    loops.for_each(as_int3({size[0], size[1], slices.size()}), step);
  }
}

/// How many volumes of scratch reduce_variation() needs.
inline constexpr int64_t variation_copies = 4;

/// Moves a volume towards the x that minimises ½ Σ (x − volume)² + weight Σ |∇x|, with x ≥ 0 if `positive`.
/// By gradient projection on the dual problem (Beck and Teboulle, 2009), without their acceleration.
void reduce_variation(Loops& loops, const Size3& size, double weight, bool positive, float* volume, float* scratch,
                      int steps = 20);

// The weights of the penalties have units, so one that suits a phantom can wipe out a measured scan. Each of these
// judges a weight by what it takes from a ball four voxels wide, and returns a warning if that is too much.

/// `attenuation` is the object's mean.
std::optional<std::string> warning_of_penalties(const Penalties& penalties, const Geometry& geometry,
                                                const Grid& detector, const Grid& volume, double attenuation);

/// For the denoising between SART's iterations.
std::optional<std::string> warning_of_denoising(double weight, double attenuation);

}  // namespace twinvox::ct

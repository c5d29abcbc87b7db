#pragma once

#include "backend/separable_map.h"
#include "registration/deformable/deformation.h"
#include "registration/metric/pyramid.h"

namespace twinvox::registration {

/// Two boxes of one lattice along the fixed image's axes. The first holds what counts of that image, and the second the
/// moving image under the linear transform, as far as the shifts may reach.
struct LevelBoxes {
  /// The shifts may still change by `slack` voxels.
  LevelBoxes(const Pyramid& fixed_image, const Pyramid& moving_image, const Deformation& deformation, double voxel_mm,
             int slack);

  Grid fixed, moving;
};

/// Both images at one resolution, with a backend.
struct LevelPair {
  LevelPair(Loops& loops, const LevelBoxes& boxes, const PyramidLevel& fixed_level, const PyramidLevel& moving_level,
            const Deformation& deformation);

  /// Fills `shifts` from the spline's coefficients, which are in voxels.
  void shift(const float* coefficients) const { to_voxels.apply(coefficients, 3, scratch.data(), shifts.values); }
  /// The transpose of that.
  void gather(float* sums) const { to_knots.apply(shifts.values, 3, scratch.data(), sums); }
  /// Sets the weights from the overlap under `shifts`. They then stand still, or a fit would gain by losing overlap.
  void weigh();

  int64_t voxels() const { return shifts.fixed_size.product(); }

  Loops& loops;
  Shifts shifts;
  SeparableMap to_voxels, to_knots;
  RoomyBuffer fixed, moving, fixed_trust, moving_trust, weights, shift_values, scratch;
  double total_weight = 0;
};

/// Gaussian means around every voxel, or every other one, of a volume.
std::array<BandedMap, 3> gaussian_maps(Int3 size, int stride, double sigma_voxels);

/// How unlike the two images of a pair are under its shifts, summed over the voxels.
class Dissimilarity {
 public:
  virtual ~Dissimilarity() = default;

  /// Replaces the shifts by the derivatives by them.
  virtual double evaluate() = 0;
};

}  // namespace twinvox::registration

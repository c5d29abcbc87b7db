#pragma once

#include <span>

#include "backend/dwi_operations.h"
#include "dwi/acquisition/images.h"
#include "dwi/topup/field_fit.h"

namespace twinvox {

/// Takes acquired volumes to the reference through a known field, with Jacobian modulation (Jezzard and Balaban,
/// Magn. Reson. Med. 1995, 34:65).
class Unwarper {
 public:
  Unwarper(const CentredGrid& grid, std::span<const float> hz, Interpolator interpolator)
      : grid_(grid), interpolator_(interpolator), field_(with_gradient(hz, grid)), everywhere_(hz.size()) {}

  /// Undoes each volume's movement and distortion, and scales it by the Jacobian. `out` may be `samples`.
  void unwarp(std::span<const float> samples, std::vector<EpiWarp> warps, DwiOperations& operations,
              int64_t device_bytes, std::span<float> out) const;

  /// How far the signal of each voxel was displaced, in mm along the phase-encoding axis.
  std::vector<float> displacement_mm(const EpiWarp& warp) const;
  std::vector<float> jacobian(const EpiWarp& warp) const;

 private:
  CentredGrid grid_;
  Interpolator interpolator_;
  std::vector<float> field_;
  std::vector<std::uint8_t> everywhere_;
};

}  // namespace twinvox

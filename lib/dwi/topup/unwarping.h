#pragma once

#include <optional>
#include <span>
#include <string>

#include "backend/dwi_operations.h"
#include "dwi/acquisition/images.h"
#include "dwi/topup/field_fit.h"

namespace twinvox {

/// Takes acquired volumes to the reference through a known field.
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

// Whether volumes of different phase encodings look alike, which is all that shows a wrong sign or axis.

/// Over the voxels where the two together are brighter than average, and neither is blank.
double bright_correlation(std::span<const float> first, std::span<const float> second);

/// The standard deviation of `values` over the voxels where `image` is brighter than average.
double bright_deviation(std::span<const float> values, std::span<const float> image);

/// Correlations, before and after a correction.
struct Agreement {
  double before = 1, after = 1;

  static constexpr double harmless_fall = 0.02;  // Interpolation alone changes a correlation a little.
  bool fell() const { return after < before - harmless_fall; }
};

/// The start of a warning about the two volumes that `pair` names, if they call for one.
std::optional<std::string> warning_of(const Agreement& agreement, const std::string& pair);

}  // namespace twinvox

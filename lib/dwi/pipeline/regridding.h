#pragma once

#include "dwi/eddy/results.h"

namespace twinvox {

/// Corrects a series onto another grid, interpolating each acquired volume once. Only the change that movement within
/// a volume, or a varying field, makes to that is found on the series' own grid and interpolated a second time.
struct Regridding {
  CentredGrid grid;
  Pose to_reference;

  /// What it takes of a device, beside the estimation's engine.
  static int64_t device_bytes(const CentredGrid& from, const CentredGrid& to);

  /// The nearest voxel of each; zero beyond the series' grid.
  std::vector<std::uint8_t> carried(std::span<const std::uint8_t> mask, const CentredGrid& from) const;

  /// As corrected_series(). `seen` marks the voxels of the reference that it leaves.
  void correct(Estimation& estimation, const Estimate& estimate, std::span<const std::uint8_t> seen, Backend& backend,
               const VolumeSink& sink) const;
};

}  // namespace twinvox

#pragma once

#include "backend/dwi_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

/// Consecutive volumes, and what they share. The pointers are the device's.
struct Batch {
  CentredGrid grid;
  int volumes = 0;
  const EpiWarp* warps = nullptr;
  const std::uint8_t* mask_distance = nullptr;
  Susceptibility field;
  const EpiWarp* slice_warps = nullptr;

  TWINVOX_HOST_DEVICE const EpiWarp& warp_at(int64_t volume, int slice) const {
    return slice_warps == nullptr ? warps[volume] : slice_warps[volume * grid.size.z + slice];
  }
};

/// From the acquired volumes' spline coefficients to the reference.
void correct_volumes(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* corrected, std::uint8_t* missed);

/// The same, where slices have warps of their own. `scratch` holds `column_scratch` times the batch.
void correct_columns(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* scratch, float* corrected, std::uint8_t* missed);

void invert_lines(Device& device, const Batch& batch, float* shifts);

/// From the reference to where the volumes were acquired.
void render_volumes(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                    const float* shifts, float* rendered, std::uint8_t* compared);

/// The gradient across slices of what render_volumes() drew, at the voxels that it marked as compared.
void render_across(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                   const float* shifts, const std::uint8_t* compared, float* across);

}  // namespace twinvox::cuda

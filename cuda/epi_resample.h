#pragma once

#include "backend/dwi_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

/// Consecutive volumes, and what they share. The pointers are the device's.
struct Batch {
  Lattice lattice;
  int volumes = 0;
  const EpiWarp* warps = nullptr;
  const std::uint8_t* mask_distance = nullptr;
  const float* field = nullptr;
};

/// From the acquired volumes' spline coefficients to the reference.
void correct_volumes(Device& device, const Batch& batch, const Correction& correction, const float* coefficients,
                     float* corrected, std::uint8_t* missed);

void invert_lines(Device& device, const Batch& batch, float* shifts);

/// From the reference to where the volumes were acquired.
void render_volumes(Device& device, const Batch& batch, const SplineBasis& basis, const float* coefficients,
                    const float* shifts, float* rendered, std::uint8_t* compared);

}  // namespace twinvox::cuda

#pragma once

#include "backend/dwi_operations.h"

namespace twinvox::cpu {

/// One volume's spline coefficients and where they go.
struct Resampling {
  const SeriesView& series;
  const Correction& correction;
  const EpiWarp& warp;
  const float* coefficients;
};

// Each of these writes slice `z` of whole volumes.

/// From the acquired volume to the reference. Threads may share `missed`.
void correct_slice(const Resampling& resampling, int z, float* corrected, std::uint8_t* missed);

/// From the reference to where the volume was acquired, given the `shifts` of invert_lines().
void render_slice(const Resampling& resampling, const float* shifts, int z, float* rendered, std::uint8_t* compared);

void invert_lines(const SeriesView& series, const EpiWarp& warp, float* shifts);

}  // namespace twinvox::cpu

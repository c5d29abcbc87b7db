#pragma once

#include "backend/dwi_operations.h"

namespace twinvox::cpu {

/// One volume's spline coefficients and where they go.
struct Resampling {
  const SeriesView& series;
  const Correction& correction;
  int64_t volume;
  const float* coefficients;

  const EpiWarp& warp_at(int slice) const {
    return correction.slice_warps.empty() ? correction.warps[volume]
                                          : correction.slice_warps[volume * series.grid.size.z + slice];
  }
  Susceptibility field() const {
    return correction.susceptibility(series.field.empty() ? nullptr : series.field.data(),
                                     correction.field_changes.data());
  }
};

/// Writes the product_count(terms) sums of slice `z`.
void sum_slice_products(const CentredGrid& grid, const EpiWarp& warp, const ComparedVolume& volume, int z, int terms,
                        float* products);

// Each of these writes slice `z` of whole volumes.

/// From the acquired volume to the reference. Threads may share `missed`.
void correct_slice(const Resampling& resampling, int z, float* corrected, std::uint8_t* missed);

/// From the reference to where the volume was acquired, given the `shifts` of invert_lines().
void render_slice(const Resampling& resampling, const float* shifts, int z, float* rendered, std::uint8_t* compared);

/// The gradient across slices of what render_slice() drew, at the voxels that it marked as compared.
void render_across(const Resampling& resampling, const float* shifts, const std::uint8_t* compared, int z,
                   float* across);

// And these write whole volumes.

void invert_lines(const Resampling& resampling, float* shifts);

/// As correct_slice(), where slices have warps of their own.
void correct_columns(const Resampling& resampling, float* corrected, std::uint8_t* missed);

// The operations of SeriesEngine that treat each voxel of the working series by itself.

void fill_unseen(const SeriesView& series, const Correction& correction, std::span<const int> groups, float* working,
                 std::span<float> means);

void mix_volumes(const SeriesView& series, int reach, std::span<const float> weights, float* working);

}  // namespace twinvox::cpu

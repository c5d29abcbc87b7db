#pragma once

#include "backend/dwi_operations.h"

// The operations of SeriesEngine that treat each voxel of the working series by itself.

namespace twinvox::cpu {

void fill_unseen(const SeriesView& series, const Correction& correction, std::span<const int> groups, float* working,
                 std::span<float> means);

void mix_volumes(const SeriesView& series, int reach, std::span<const float> weights, float* working);

}  // namespace twinvox::cpu

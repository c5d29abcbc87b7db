#pragma once

#include "cuda/dwi/epi_resample.h"

// The operations of SeriesEngine that treat each voxel by itself. They work on a run of voxels of all volumes, packed
// volume after volume.

namespace twinvox::cuda {

void fill_unseen(Device& device, const Batch& all, Range voxels, const int* groups, int group_count, float* run,
                 float* means);

/// Copies the `wanted` voxels that lie in the run to their places in `samples`, which is volumes × `count`.
void pick_samples(Device& device, int volumes, Range voxels, const float* run, const int64_t* wanted, int64_t count,
                  float* samples);

void mix_volumes(Device& device, int volumes, int64_t voxels, const float* weights, const float* run, float* mixed);

}  // namespace twinvox::cuda

#pragma once

#include "cuda/dwi/epi_resample.h"

namespace twinvox::cuda {

/// Writes the product_count(terms) sums of every slice of the batch, which `first` starts.
void sum_slice_products(Device& device, const Batch& batch, const ComparedVolume& first, int terms, float* products);

}  // namespace twinvox::cuda

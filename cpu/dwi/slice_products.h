#pragma once

#include "backend/dwi_operations.h"

namespace twinvox::cpu {

/// Writes the product_count(terms) sums of slice `z`.
void sum_slice_products(const CentredGrid& grid, const EpiWarp& warp, const ComparedVolume& volume, int z, int terms,
                        float* products);

}  // namespace twinvox::cpu

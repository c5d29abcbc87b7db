#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"

namespace twinvox {
struct ColumnLayout;
struct CosineWeight;
struct Slab;
struct ViewFilter;
}  // namespace twinvox

namespace twinvox::cpu {

std::unique_ptr<Backend> make_backend();

// Its parts.
std::unique_ptr<CtOperations> make_ct_operations();
std::unique_ptr<DwiOperations> make_dwi_operations();
std::unique_ptr<RegistrationOperations> make_registration_operations();
std::unique_ptr<Loops> make_loops();

/// Weights and filters one view. `staged` holds its column weights and then its measured rows, and is overwritten.
void filter_view(const ViewFilter& filter, const Slab& slab, const CosineWeight& cosine, float* staged, float* scratch,
                 const ColumnLayout& layout, float* filtered);

/// The instruction set that the kernels use on this processor, such as "AVX2".
std::string vector_instructions();

}  // namespace twinvox::cpu

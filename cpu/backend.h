#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"

namespace twinvox::cpu {

std::unique_ptr<Backend> make_backend();

// Its parts.
std::unique_ptr<CtOperations> make_ct_operations();
std::unique_ptr<DwiOperations> make_dwi_operations();
std::unique_ptr<RegistrationOperations> make_registration_operations();
std::unique_ptr<Loops> make_loops();

/// The instruction set that the kernels use on this processor, such as "AVX2".
std::string vector_instructions();

}  // namespace twinvox::cpu

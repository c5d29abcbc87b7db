#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"

namespace twinvox::cpu {

std::unique_ptr<Backend> make_backend();

/// The instruction set that the kernels use on this processor, such as "AVX2".
std::string vector_instructions();

}  // namespace twinvox::cpu

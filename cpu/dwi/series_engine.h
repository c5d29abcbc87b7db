#pragma once

#include "backend/dwi_operations.h"

namespace twinvox::cpu {

std::unique_ptr<DwiOperations> make_dwi_operations();

}  // namespace twinvox::cpu

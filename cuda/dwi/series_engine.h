#pragma once

#include "backend/dwi_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

std::unique_ptr<DwiOperations> make_dwi_operations(Device& device);

}  // namespace twinvox::cuda

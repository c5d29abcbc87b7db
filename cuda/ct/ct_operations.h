#pragma once

#include "backend/ct_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

std::unique_ptr<CtOperations> make_ct_operations(Device& device);

}  // namespace twinvox::cuda

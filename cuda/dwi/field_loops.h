#pragma once

#include "backend/field_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

std::unique_ptr<FieldOperations> make_field_operations(Device& device);

}  // namespace twinvox::cuda

#pragma once

#include "backend/registration_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

std::unique_ptr<RegistrationOperations> make_registration_operations(Device& device);

}  // namespace twinvox::cuda

#pragma once

#include "backend/registration_operations.h"

namespace twinvox::cpu {

std::unique_ptr<RegistrationOperations> make_registration_operations();

}  // namespace twinvox::cpu

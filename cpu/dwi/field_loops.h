#pragma once

#include "backend/field_operations.h"

namespace twinvox::cpu {

std::unique_ptr<FieldOperations> make_field_operations();

}  // namespace twinvox::cpu

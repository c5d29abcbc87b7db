#pragma once

#include "backend/ct_operations.h"

namespace twinvox::cpu {

std::unique_ptr<CtOperations> make_ct_operations();

}  // namespace twinvox::cpu

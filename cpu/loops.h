#pragma once

#include "backend/loops.h"

namespace twinvox::cpu {

std::unique_ptr<Loops> make_loops();

}  // namespace twinvox::cpu

#pragma once

#include "run/devices/self_test.h"

namespace twinvox {

std::vector<Probe> field_probes();

}  // namespace twinvox

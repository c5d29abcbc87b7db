#pragma once

#include "run/devices/self_test.h"

namespace twinvox {

std::vector<Probe> registration_probes();

}  // namespace twinvox

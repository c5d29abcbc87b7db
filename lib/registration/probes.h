#pragma once

#include "operation/probe.h"

namespace twinvox {

std::vector<Probe> registration_probes();

}  // namespace twinvox

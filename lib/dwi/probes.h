#pragma once

#include "operation/probe.h"

namespace twinvox {

std::vector<Probe> dwi_probes();

}  // namespace twinvox

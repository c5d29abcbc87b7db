#pragma once

#include "operation/probe.h"

namespace twinvox {

std::vector<Probe> eddy_probes();
std::vector<Probe> topup_probes();

}  // namespace twinvox

#pragma once

#include "operation/probe.h"

namespace twinvox {

/// Compares every operation of a backend with the CPU's.
std::vector<ProbeResult> self_test(Backend& backend);

}  // namespace twinvox

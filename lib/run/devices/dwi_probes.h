#pragma once

#include "run/devices/self_test.h"

namespace twinvox {

/// One probe for each operation of SeriesEngine.
std::vector<Probe> dwi_probes();

}  // namespace twinvox

#pragma once

#include "operation/probe.h"

namespace twinvox::ct {

/// The check that every card must pass before it is given work. It takes milliseconds.
Probe known_answer();

std::vector<Probe> probes();

}  // namespace twinvox::ct

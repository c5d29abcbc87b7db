#pragma once

#include "ct/fdk/ramp.h"
#include "ct/geometry/geometry.h"
#include "run/devices/self_test.h"

// What the known-answer check shares with the self-test.

namespace twinvox {

/// Rough, but the same on every machine.
std::vector<float> pattern(int64_t count);

Probe fdk_probe(const char* name, const ct::RtkView& view, const Grid& detector, const Grid& volume,
                const ct::RampOptions& ramp = {});

ProbeResult run(const Probe& probe, Backend& backend);

}  // namespace twinvox

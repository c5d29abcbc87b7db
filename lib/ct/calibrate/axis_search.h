#pragma once

#include "ct/calibrate/calibrate.h"
#include "ct/calibrate/reduced_scan.h"

namespace twinvox::ct {

/// One or two offsets, to a whole pixel, at which opposite rays agree best. On a whole turn they may put the axis
/// anywhere on the detector; otherwise within a quarter of its width of the middle, or of where `rough` has it.
std::vector<Misalignment> likely_offsets(const Geometry& rough, const ReducedScan& scan);

}  // namespace twinvox::ct

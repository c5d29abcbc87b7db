#pragma once

#include "ct/calibrate/calibrate.h"
#include "ct/calibrate/reduced_scan.h"

// Half a turn of a parallel beam has no opposite rays but at its ends. There the sinogram must run on smoothly into its
// mirror image (Vo, Drakopoulos, Atwood and Reinhard 2014). They measure the seam in the two-dimensional spectrum. Here
// it is measured for one width of detail at a time, from as many views as such detail takes to move on. That needs no
// values beyond the detector's edges, and lets each width count by its own noise.

namespace twinvox::ct {

/// Whether a scan is that, or too little more to match opposite rays.
bool is_half_turn(const Geometry& geometry);

/// The change that leaves the least seam. Its agreement is zero if no detail matches better than by chance. Throws
/// an InputError if what matches may as well be stripes or lighting.
Calibration fit_seam(const Geometry& rough, const ReducedScan& scan);

}  // namespace twinvox::ct

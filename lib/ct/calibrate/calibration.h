#pragma once

#include "ct/geometry/geometry.h"
#include "operation/source.h"

namespace twinvox::ct {

/// What is added to every view of a geometry.
struct Misalignment {
  double offset = 0;  ///< To ProjectionOffsetX.
  double roll = 0;    ///< To InPlaneAngle, in degrees.
};

struct Calibration {
  Misalignment change;
  Misalignment deviation;  ///< Standard errors, from the noise and from how far parts of the scan disagree.
  double agreement = 0;    ///< The correlation between opposite rays, at most 1.
  bool fits_roll = true;   ///< A detector of a few rows does not show its roll.
  bool looks_reversed = false;
};

Geometry corrected(Geometry geometry, const Misalignment& change);

/// Throws an InputError for a scan that calibrate() cannot work on.
void check_calibratable(const Geometry& geometry, const Grid& detector);

/// Finds the change under which rays that were measured from both ends agree best. The axis may lie up to a quarter
/// of the detector's width from where `rough` has it. The result does not depend on the number of threads.
Calibration calibrate(const Geometry& rough, const Source& views);

}  // namespace twinvox::ct

#pragma once

#include <array>

#include "core/grid.h"

namespace twinvox::ct {

/// Head or feet first, and supine or prone.
enum class PatientPosition { hfs, hfp, ffs, ffp };

inline constexpr std::array patient_position_names{"HFS", "HFP", "FFS", "FFP"};

/// From the patient's frame (LPS) to the gantry's (IEC 61217), with the couch unrotated. The isocentre is the origin
/// of both.
inline Mat3 patient_to_gantry(PatientPosition position) {
  const double superior = position == PatientPosition::hfs || position == PatientPosition::hfp ? 1 : -1;
  const double anterior = position == PatientPosition::hfs || position == PatientPosition::ffs ? 1 : -1;
  return {{{superior * anterior, 0, 0}, {0, 0, superior}, {0, -anterior, 0}}};
}

}  // namespace twinvox::ct

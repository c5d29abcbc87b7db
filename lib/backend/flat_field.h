#pragma once

#include <vector>

#include "maths/view_correction.h"

namespace twinvox {

/// What turns counts into the share of the beam that came through, pixel by pixel.
struct FlatField {
  std::vector<float> dark;
  std::vector<std::vector<float>> beams;  ///< Less the dark image, and NaN for a pixel that does not respond.
  std::vector<Exposure> exposures;        ///< One for each stored view.
};

}  // namespace twinvox

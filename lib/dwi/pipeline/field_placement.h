#pragma once

#include "backend/backend.h"
#include "dwi/topup/agreement.h"
#include "dwi/topup/field_fit.h"

namespace twinvox {

struct PlacedField {
  std::vector<float> hz;
  Agreement agreement;  ///< Of the volume with the image, before and after the volume is corrected.
};

/// Moves a field that was fitted to other volumes to where the head lay in `volume`, the first of `series`.
/// `undistorted` shows the head where the field has it, in any contrast. It runs on the CPU, so that every backend gets
/// the same field.
PlacedField place_field(std::span<const float> hz, std::span<const float> undistorted, const EncodedVolumes& series,
                        const Limits& limits);

}  // namespace twinvox

#pragma once

#include "core/monitor.h"
#include "dwi/checks/agreement.h"
#include "dwi/fieldmap/field_map.h"
#include "dwi/topup/field_fit.h"

// Moves a field to where the head lay in a series. The series is distorted and the field's own image is not, so the
// correction of the one and the registration with the other take turns. It runs on the CPU, so that every
// backend gets the same field.

namespace twinvox {

/// A field, with an image of any contrast that shows the head where the field has it.
struct FieldWithImage {
  CentredGrid grid;
  std::span<const float> hz, undistorted;
  Pose start;  ///< From the series' grid to this one, as the headers have it.
};

struct PlacedField {
  std::vector<float> hz;  ///< On the series' grid.
  Pose to_field;
  double information = 0;  ///< How well the corrected volume matches the image.
  Agreement agreement;     ///< Of the volume with the image, before and after the volume is corrected.
};

/// For the first volume of `series`.
PlacedField place_field(const FieldWithImage& field, const EncodedVolumes& series, const Limits& limits);

/// The same for a measured map. Says how far the head has moved, and warns of a map that does not fit the series.
/// Messages call them by these names.
PlacedField place_field_map(const MeasuredField& field, const Pose& start, const EncodedVolumes& series,
                            const std::array<std::string, 2>& names, const Limits& limits, Monitor& monitor);

}  // namespace twinvox

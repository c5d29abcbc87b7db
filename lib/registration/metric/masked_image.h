#pragma once

#include <optional>
#include <string>

#include "core/affine.h"
#include "registration/resample/samples.h"

namespace twinvox::registration {

/// A volume to register. What it points to must outlive its Pyramid.
struct MaskedImage {
  std::string name;
  Grid grid;
  std::span<const float> values;  ///< Those that are not finite are missing.
  std::span<const float> mask;    ///< On the same grid: 1 where voxels count, and 0 elsewhere. May be empty.
  std::optional<float> padding;   ///< A value that means missing too.
};

/// What the voxels that count are like.
struct ImageStatistics {
  float padding = NAN;  ///< The image's, or the one that a CT scanner has evidently used.
  int64_t missing = 0;
  Box bounds;
  double cubic_mm = 0;
  float low = 0, high = 0;  ///< The values that become 0 and 1.
  /// Where the contrast is: its mean and its standard deviation, as indices.
  Vec3 centre, spread;
  double size_mm = 0;  ///< The side of a cube with that spread.
  Vec3 unmasked_centre;

  bool is_known(float value) const { return (std::abs(value) <= 1e30F) & (value != padding); }
};

/// Throws an InputError if nothing counts, or all that counts has one value. Unless `whole_range` is set, the lowest
/// and the highest thousandth of the values lie outside the range.
ImageStatistics statistics_of(const MaskedImage& image, bool whole_range);

}  // namespace twinvox::registration

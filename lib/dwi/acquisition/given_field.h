#pragma once

#include <memory>
#include <optional>

#include "dwi/acquisition/acquisition.h"
#include "dwi/acquisition/series.h"
#include "dwi/eddy/level.h"

namespace twinvox {

/// A map as a scanner measured it is noisy, holds only noise outside the head, and may be masked. The Jacobian
/// magnifies each of these. This replaces rough places, and what lies beyond the mask, by a mean of the smooth places
/// around them. Without a mask, the zeros of a masked map count as beyond it.
void clean_measured_field(std::span<float> hz, const CentredGrid& grid, std::span<const std::uint8_t> mask = {});

/// A susceptibility field that comes with a series, as topup's spline coefficients or as an image.
struct GivenField {
  std::shared_ptr<const SeriesSource> image;
  CentredGrid grid;                   ///< Of the series.
  std::optional<Pose> to_field;       ///< From there to the image's grid, if that is another.
  std::optional<Float3> knot_voxels;  ///< How far the knots lie apart, if the image holds coefficients.
  float hz_per_unit = 1;
  bool is_measured = false;  ///< A measured map is noise outside the head.

  /// On the grid of the series.
  std::vector<float> read_hz() const;
  /// Throws an InputError unless it reaches over most of the brain and displaces it as a field in Hz could. Returns
  /// warnings for what is less plainly wrong. `level` holds what read_hz() gave.
  std::vector<std::string> check_against(const Level& level, const Encoding& scan) const;
};

}  // namespace twinvox

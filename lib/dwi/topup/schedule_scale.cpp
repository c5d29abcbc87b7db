#include "dwi/topup/schedule_scale.h"

#include <fmt/core.h>

#include <algorithm>

namespace twinvox {

TopupSettings scaled_to_image(TopupSettings settings, const CentredGrid& grid, Findings& findings) {
  // Fields of view and voxels of human scans. A small field of view with such voxels shows part of a human head.
  constexpr double narrowest_mm = 180, widest_mm = 400, usual_voxel_mm = 3;
  constexpr double usual_over_narrowest = 1.25, fewest_knots = 8;  // Fewer across the image describe no field.
  double extent = 0;
  for (int axis = 0; axis < 3; ++axis) extent = std::max<double>(extent, grid.size[axis] * grid.step(axis));
  const double voxel = std::min({grid.step(0), grid.step(1), grid.step(2)});
  const double scale = extent > widest_mm ? extent / narrowest_mm / usual_over_narrowest
                                          : std::min(std::max(extent / narrowest_mm, voxel / usual_voxel_mm), 1.0);
  if (scale == 1) return settings;
  if (!settings.is_for_humans) {
    const double finest = std::ranges::min(settings.levels, {}, &FieldLevel::knot_mm).knot_mm;
    const double least_blur = std::ranges::min(settings.levels, {}, &FieldLevel::fwhm_mm).fwhm_mm;
    if (std::max(finest, least_blur) > extent / fewest_knots) {
      findings.warn(
          "--warpres and --fwhm end at {:g} and {:g} mm, too coarse for a field of view of {:.3g} mm; lower them, or "
          "use b02b0.cnf, which is scaled to the image",
          finest, least_blur, extent);
    }
    return settings;
  }
  for (FieldLevel& level : settings.levels) {
    level.knot_mm *= scale;
    level.fwhm_mm *= scale;
    level.lambda *= settings.penalises_slope ? 1 / scale : scale;  // As the integrals of the two kinds of roughness go.
  }
  findings.corrects_first_release = true;
  findings.note("The field's schedule is scaled by {:.2g}, for a field of view of {:.3g} mm", scale, extent);
  return settings;
}

}  // namespace twinvox

#include "dwi/pipeline/field_placement.h"

#include "dwi/acquisition/images.h"
#include "dwi/topup/field_levels.h"
#include "registration/linear/registration.h"

namespace twinvox {

PlacedField place_field(std::span<const float> hz, std::span<const float> undistorted, const EncodedVolumes& series,
                        const Limits& limits) {
  // Each round corrects the volume better, and so places the field better.
  constexpr int rounds = 3;
  const CentredGrid& grid = series.grid;
  const std::unique_ptr<Backend> host = host_backend();
  const Grid placed_grid = centred_grid({grid.size.x, grid.size.y, grid.size.z}, widened(grid.spacing));
  const double finest_mm = registration::finest_voxel_mm(placed_grid, placed_grid);
  registration::Pyramid moving({"the volumes for the field", placed_grid, undistorted}, finest_mm, false);
  PlacedField placed{{hz.begin(), hz.end()}};
  std::vector<float> corrected;
  Affine to_field;
  Monitor silent;
  for (int round = 0; round < rounds; ++round) {
    corrected = unwarped_on_host(series, 0, placed.hz);
    registration::Pyramid fixed({"the b=0 volume", placed_grid, corrected}, finest_mm, false);
    to_field = register_pair(fixed, moving, to_field, {.search_degrees = 0}, *host, limits, silent).transform;
    placed.hz = resampled(hz, grid, to_field, grid);
  }
  const std::vector<float> image = resampled(undistorted, grid, to_field, grid);
  placed.agreement = {bright_correlation(series.volume(0), image), bright_correlation(corrected, image)};
  return placed;
}

}  // namespace twinvox

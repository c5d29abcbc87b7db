#include "jobs/field_placement.h"

#include "cpu/backend.h"
#include "dwi/images.h"
#include "registration/registration.h"
#include "topup/unwarping.h"

namespace twinvox {

PlacedField place_field(std::span<const float> hz, std::span<const float> undistorted, const EncodedVolumes& series,
                        const Limits& limits) {
  // Each round corrects the volume better, and so places the field better.
  constexpr int rounds = 3;
  const Lattice& lattice = series.lattice;
  const std::unique_ptr<Backend> host = cpu::make_backend();
  const Grid grid = centred_grid({lattice.size.x, lattice.size.y, lattice.size.z}, widened(lattice.spacing));
  const double finest_mm = registration::finest_voxel_mm(grid, grid);
  registration::Pyramid moving({"the volumes for the field", grid, undistorted}, finest_mm, false);
  const std::vector<EpiWarp> unmoved = warps_of(std::vector<Pose>(1), std::span(series.scans).first(1), lattice);

  PlacedField placed{{hz.begin(), hz.end()}};
  std::vector<float> corrected(lattice.voxels());
  registration::Affine to_field;
  Monitor unheard;
  for (int round = 0; round < rounds; ++round) {
    Unwarper(lattice, placed.hz, cubic_interpolator()).unwarp(series.volume(0), unmoved, host->dwi(), 0, corrected);
    registration::Pyramid fixed({"the b=0 volume", grid, corrected}, finest_mm, false);
    to_field = register_pair(fixed, moving, to_field, {.search_degrees = 0}, *host, limits, unheard).transform;
    placed.hz = resampled(hz, lattice, {to_field.matrix, to_field.offset}, lattice);
  }
  const std::vector<float> image = resampled(undistorted, lattice, {to_field.matrix, to_field.offset}, lattice);
  placed.agreement = {bright_correlation(series.volume(0), image), bright_correlation(corrected, image)};
  return placed;
}

}  // namespace twinvox

#include "dwi/fieldmap/placing.h"

#include <fmt/format.h>

#include "dwi/acquisition/images.h"
#include "dwi/topup/field_levels.h"
#include "numerics/statistics.h"
#include "registration/linear/registration.h"

namespace twinvox {
namespace {

Grid as_grid(const CentredGrid& grid) {
  return centred_grid({grid.size.x, grid.size.y, grid.size.z}, widened(grid.spacing));
}

/// How well the brightness of the first volume follows the pile-up that a field predicts, as a correlation. Shading is
/// taken out of both.
double pile_up_correlation(const EncodedVolumes& series, std::span<const float> hz, float sign) {
  constexpr double shading_voxels = 4;
  constexpr float most_stretch = 3;
  const CentredGrid& grid = series.grid;
  const std::span<const float> volume = series.volume(0);
  const int axis = series.scans[0].axis;
  const auto voxels_per_hz = static_cast<float>(sign * series.scans[0].readout),
             level = static_cast<float>(mean_value(volume));
  std::vector<float> counts(hz.size());
  std::array<std::vector<float>, 2> logarithms{counts, counts};
  each_voxel(grid, [&](Int3 voxel, int64_t at) {
    if (voxel[axis] == 0 || voxel[axis] + 1 == grid.size[axis]) return;
    Vec3 recorded = to_vector({voxel.x, voxel.y, voxel.z});
    recorded[axis] += voxels_per_hz * hz[at];
    const float value = sample_linear(volume.data(), grid.size, narrowed(recorded));
    if (!(std::min(value, volume[at]) > std::max(level, 0.0F))) return;
    const float stretch =
        1 + voxels_per_hz * (hz[at + stride_of(axis, grid.size)] - hz[at - stride_of(axis, grid.size)]) / 2;
    counts[at] = 1, logarithms[0][at] = std::log(value),
    logarithms[1][at] = -std::log(clamped(stretch, 1 / most_stretch, most_stretch));
  });
  const std::vector<float> nearby = shrunk(counts, grid, grid, shading_voxels);
  for (std::vector<float>& values : logarithms) {
    const std::vector<float> sums = shrunk(values, grid, grid, shading_voxels);
    for (size_t at = 0; at < values.size(); ++at) values[at] -= counts[at] > 0 ? sums[at] / nearby[at] : 0;
  }
  const auto product = [&](int a, int b) {
    return std::inner_product(logarithms[a].begin(), logarithms[a].end(), logarithms[b].begin(), 0.0);
  };
  return product(0, 1) / std::max(std::sqrt(product(0, 0) * product(1, 1)), 1e-30);
}

}  // namespace

PlacedField place_field(const FieldWithImage& field, const EncodedVolumes& series, const Limits& limits) {
  // Each round corrects the volume better, and so places the field better.
  constexpr int rounds = 3;
  const CentredGrid& grid = series.grid;
  const double finest_mm = registration::finest_voxel_mm(as_grid(grid), as_grid(field.grid));
  registration::Pyramid moving({"the volumes for the field", as_grid(field.grid), field.undistorted}, finest_mm, false);
  const bool lies_there = field.grid.size == grid.size && to_eddy(field.start) == RigidParameters{} &&
                          norm(widened(field.grid.spacing - grid.spacing)) == 0;
  PlacedField placed{
      lies_there ? std::vector(field.hz.begin(), field.hz.end()) : resampled(field.hz, field.grid, field.start, grid),
      field.start};
  std::vector<float> corrected;
  const std::unique_ptr<Backend> host = host_backend();
  Monitor silent;
  for (int round = 0; round < rounds; ++round) {
    corrected = unwarped_on_host(series, 0, placed.hz);
    registration::Pyramid fixed({"the b=0 volume", as_grid(grid), corrected}, finest_mm, false);
    const registration::Fit fit =
        register_pair(fixed, moving, placed.to_field, {.search_degrees = 0}, *host, limits, silent);
    placed = {resampled(field.hz, field.grid, fit.transform, grid), fit.transform, fit.information};
  }
  const std::vector<float> image = resampled(field.undistorted, field.grid, placed.to_field, grid);
  placed.agreement = {bright_correlation(series.volume(0), image), bright_correlation(corrected, image)};
  return placed;
}

PlacedField place_field_map(const MeasuredField& field, const Pose& start, const EncodedVolumes& series,
                            const std::array<std::string, 2>& names, const Limits& limits, Monitor& monitor) {
  // On a measured map the right sign wins by 0.13 to 0.16.
  constexpr double clear_margin = 0.08, least_information = 0.05, far_radii = 0.15, far_degrees = 10;
  const auto& [map, volume] = names;
  field.tell(monitor);
  PlacedField placed = place_field({field.grid, field.smooth, field.magnitude, start}, series, limits);

  const Pose moved = rigid_inverse(start) * placed.to_field;
  const double mm = norm(moved.offset), angle = degrees(angle_of(moved.matrix));
  const double radius =
      std::cbrt(static_cast<double>(std::ranges::count(field.mask, 1)) * cell_volume(field.grid) * 3 / (4 * pi));
  monitor.note(fmt::format("{}: moved by {:.1f} mm and {:.1f} degrees to fit {}", map, mm, angle, volume));
  if (pile_up_correlation(series, placed.hz, -1) > pile_up_correlation(series, placed.hz, 1) + clear_margin) {
    monitor.warn(fmt::format(
        "{} fits {} better with the opposite sign, and as it is would add distortion. Check the sign of the "
        "phase encoding; if it is right, negate the map, as by exchanging the two ends of --phase-range",
        map, volume));
  } else if (placed.information < least_information || mm > far_radii * radius || angle > far_degrees) {
    monitor.warn(
        fmt::format("{} may not belong to {}: they hardly resemble each other, or lie far apart. Check that both are "
                    "from one visit",
                    map, volume));
  }
  return placed;
}

}  // namespace twinvox

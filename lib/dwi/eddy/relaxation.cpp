#include "dwi/eddy/update.h"

#include <algorithm>
#include <numeric>

namespace twinvox {
namespace {

constexpr size_t probed_points = 48;  // In each volume: more than it has parameters.

/// Where each volume recorded some voxels of the mask, in mm. The points take turns among the excitations.
std::vector<float> recorded_positions(const EddyProblem& problem, const Level& level,
                                      std::span<const VolumeParameters> parameters,
                                      std::span<const RigidParameters> offsets) {
  const CentredGrid& grid = level.grid();
  const std::vector<int64_t>& mask = level.mask_voxels();
  const std::vector<EpiWarp> warps = warps_of(parameters, problem.scans, grid);
  const size_t excitations = offsets.size() / warps.size();
  std::vector<float> positions;
  for (size_t n = 0; n < warps.size(); ++n) {
    for (size_t k = 0; k < probed_points; ++k) {
      const Int3 voxel = voxel_at(mask[(2 * k + 1) * mask.size() / (2 * probed_points)], grid.size);
      const Vec3 index = widened(recorded_at(warps[n], grid, voxel, {}).index - grid.centre());
      Vec3 position{index.x * grid.step(0), index.y * grid.step(1), index.z * grid.step(2)};
      if (excitations > 0) position = pose_from_step(offsets[n * excitations + k % excitations])(position);
      for (int axis = 0; axis < 3; ++axis) positions.push_back(static_cast<float>(position[axis]));
    }
  }
  return positions;
}

double inner_product(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void shorten(const SeriesParameters& before, double share, std::span<VolumeParameters> parameters,
             std::span<RigidParameters> offsets) {
  for (size_t n = 0; n < parameters.size(); ++n) {
    const VolumeParameters& start = before.parameters[n];
    VolumeParameters& end = parameters[n];
    if (to_eddy(start.pose) != to_eddy(end.pose)) {  // Rounding must not move a volume that is to stay put.
      RigidParameters step = to_step(rigid_inverse(start.pose) * end.pose);
      for (double& value : step) value *= share;
      end.pose = start.pose * pose_from_step(step);
    }
    for (int k = 0; k < max_field_terms; ++k) end.eddy_hz[k] = std::lerp(start.eddy_hz[k], end.eddy_hz[k], share);
  }
  for (size_t at = 0; at < offsets.size(); ++at) {
    for (int k = 0; k < 6; ++k) offsets[at][k] = std::lerp(before.excitation_offsets[at][k], offsets[at][k], share);
  }
}

}  // namespace

double relax(const EddyProblem& problem, const Level& level, const SeriesParameters& before,
             std::span<VolumeParameters> parameters, std::span<RigidParameters> offsets, Relaxation& relaxation) {
  constexpr double least_share = 0.1, most_growth = 1.5;  // Steps neither stall, nor leap back to swinging.
  std::vector<float> step = recorded_positions(problem, level, parameters, offsets);
  std::ranges::transform(step, recorded_positions(problem, level, before.parameters, before.excitation_offsets),
                         step.begin(), std::minus());
  const std::vector<float>& last = relaxation.last_step;
  relaxation.persistence = 0;
  if (last.size() == step.size()) {
    // Steps of a thousandth of a millimetre in a human head are rounding, which must not steer two backends apart.
    constexpr double rounding_mm = 1e-3;
    const double rounding = std::pow(rounding_mm * level.radius() / human_radius_mm, 2) * step.size();
    relaxation.persistence =
        inner_product(step, last) / (std::max(inner_product(step, step), inner_product(last, last)) + rounding);
  }
  relaxation.share =
      std::clamp(relaxation.share / std::max(1 - relaxation.persistence, 1 / most_growth), least_share, 1.0);
  shorten(before, relaxation.share, parameters, offsets);

  double largest = 0;
  for (size_t first = 0; first < step.size(); first += 3 * probed_points) {
    const std::span<const float> own = std::span(step).subspan(first, 3 * probed_points);
    largest = std::max(largest, std::sqrt(inner_product(own, own) / probed_points));
  }
  relaxation.last_step = std::move(step);
  return relaxation.share * largest;
}

}  // namespace twinvox

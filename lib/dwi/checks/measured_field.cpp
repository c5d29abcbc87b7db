#include "dwi/checks/measured_field.h"

#include <algorithm>

#include "dwi/acquisition/images.h"

namespace twinvox {

void clean_measured_field(std::span<float> hz, const CentredGrid& grid) {
  // How far a voxel may lie from its neighbours: to keep its own value, and to count in the mean for others. At a usual
  // readout time, 4 Hz displace by a fifth of a voxel.
  constexpr float kept_hz = 4, trusted_hz = 8, tiny = 1e-20F;
  constexpr double neighbourhood_voxels = 0.7;  // A standard deviation that reaches little beyond the next voxel.
  constexpr int64_t most_voxels_per_zero = 10;  // Of a masked map. Measured values are never zero so often.
  const size_t voxels = hz.size();
  const bool is_masked = std::ranges::count(hz, 0.0F) >= grid.voxels() / most_voxels_per_zero;
  std::vector<float> known(voxels), trust(voxels), trusted(voxels);
  std::ranges::transform(hz, known.begin(), [&](float value) { return is_masked && value == 0 ? 0.0F : 1.0F; });
  const std::vector<float> known_nearby = shrunk(known, grid, grid, neighbourhood_voxels);
  const auto mean_nearby = [&](std::span<const float> values) {
    std::vector<float> mean = shrunk(values, grid, grid, neighbourhood_voxels);
    for (size_t at = 0; at < voxels; ++at) mean[at] /= known_nearby[at] + tiny;
    return mean;
  };
  std::vector<float> roughness = mean_nearby(hz);
  for (size_t at = 0; at < voxels; ++at) roughness[at] = known[at] * std::pow(hz[at] - roughness[at], 2.0F);
  roughness = mean_nearby(roughness);
  for (size_t at = 0; at < voxels; ++at) {
    trust[at] = known[at] / std::pow(1 + roughness[at] / (trusted_hz * trusted_hz), 2.0F);
    trusted[at] = trust[at] * hz[at];
  }

  // Each wider Gaussian counts far less than the one before, and so only where that finds nothing to trust.
  std::vector<float> sums(voxels), weights(voxels, tiny);
  for (const int sigma : {1, 3, 9}) {
    const std::vector<float> sum = shrunk(trusted, grid, grid, sigma), weight = shrunk(trust, grid, grid, sigma);
    const float share = std::pow(static_cast<float>(sigma), -4.0F);
    for (size_t at = 0; at < voxels; ++at) sums[at] += share * sum[at], weights[at] += share * weight[at];
  }
  for (size_t at = 0; at < voxels; ++at)
    hz[at] = std::lerp(sums[at] / weights[at], hz[at], known[at] / (1 + roughness[at] / (kept_hz * kept_hz)));
}

double folded_share(const Level& level, const Encoding& scan) {
  const CentredGrid& grid = level.grid();
  const std::span<const float> slope = level.view().field.subspan((1 + scan.axis) * grid.voxels(), grid.voxels());
  const double mm_per_hz = scan.readout * grid.step(scan.axis);
  const auto folds = [&](int64_t voxel) { return 1 + mm_per_hz * slope[voxel] < 0; };
  return static_cast<double>(std::ranges::count_if(level.mask_voxels(), folds)) / level.mask_voxels().size();
}

}  // namespace twinvox

#include "dwi/acquisition/given_field.h"

#include <algorithm>

#include "core/error.h"
#include "dwi/acquisition/images.h"
#include "dwi/topup/knots.h"

namespace twinvox {

void clean_measured_field(std::span<float> hz, const CentredGrid& grid, std::span<const std::uint8_t> mask) {
  // How far a voxel may lie from its neighbours: to keep its own value, and to count in the mean for others. At a usual
  // readout time, 4 Hz displace by a fifth of a voxel.
  constexpr float kept_hz = 4, trusted_hz = 8, tiny = 1e-20F;
  constexpr double neighbourhood_voxels = 0.7;  // A standard deviation that reaches little beyond the next voxel.
  constexpr int64_t most_voxels_per_zero = 10;  // Of a masked map. Measured values are never zero so often.
  const size_t voxels = hz.size();
  const bool is_masked = std::ranges::count(hz, 0.0F) >= grid.voxels() / most_voxels_per_zero;
  std::vector<float> known(voxels), trust(voxels), trusted(voxels);
  std::ranges::transform(hz, known.begin(), [&](float value) { return is_masked && value == 0 ? 0.0F : 1.0F; });
  std::ranges::copy(mask, known.begin());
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

std::vector<float> GivenField::read_hz() const {
  std::vector<float> values(image->samples());
  image->read(values);
  // Coefficients are in FSL's frame already, whatever their own header says.
  if (knot_voxels) return spline_field(values, image->grid().size, *knot_voxels, grid.size);
  image->reorient(values);
  for (float& value : values) value *= hz_per_unit;
  if (is_measured) clean_measured_field(values, image->grid());
  return to_field ? resampled(values, image->grid(), *to_field, grid) : values;
}

std::vector<std::string> GivenField::check_against(const Level& level, const Encoding& scan) const {
  // Shares of the brain. A measured map folds under 0.1% of it, and the same map in rad/s 2%.
  constexpr double least_covered = 0.6, usual_covered = 0.97, most_folded = 0.1, usual_folded = 0.007;
  std::vector<std::string> warnings;
  const double covered = to_field ? covered_share(level.mask_voxels(), grid, *to_field, image->grid()) : 1;
  const std::string extent =
      fmt::format("by its header {} covers only {:.0f}% of the brain", image->name(), 100 * covered);
  if (covered < least_covered) throw InputError("{}; give a field of this head, in the scanner's coordinates", extent);
  if (covered < usual_covered) warnings.push_back(extent + "; beyond it the field is a guess, and distortion may stay");
  const std::span<const float> slope = level.view().field.subspan((1 + scan.axis) * grid.voxels(), grid.voxels());
  const double mm_per_hz = scan.readout * level.grid().step(scan.axis);
  const auto is_folded = [&](int64_t voxel) { return 1 + mm_per_hz * slope[voxel] < 0; };
  const double folded =
      static_cast<double>(std::ranges::count_if(level.mask_voxels(), is_folded)) / level.mask_voxels().size();
  const std::string folds = fmt::format(
      "{} would fold {:.1f}% of the brain over itself; check that it is an unwrapped field in Hz, and the readout time",
      image->name(), 100 * folded);
  if (folded > most_folded) throw InputError("{}", folds);
  if (folded > usual_folded) warnings.push_back(folds);
  return warnings;
}

}  // namespace twinvox

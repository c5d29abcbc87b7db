#include "dwi/acquisition/given_field.h"

#include "core/error.h"
#include "dwi/acquisition/images.h"
#include "dwi/checks/measured_field.h"
#include "dwi/topup/knots.h"

namespace twinvox {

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
  const double folded = folded_share(level, scan);
  const std::string folds = fmt::format(
      "{} would fold {:.1f}% of the brain over itself; check that it is an unwrapped field in Hz, and the readout time",
      image->name(), 100 * folded);
  if (folded > most_folded) throw InputError("{}", folds);
  if (folded > usual_folded) warnings.push_back(folds);
  return warnings;
}

}  // namespace twinvox

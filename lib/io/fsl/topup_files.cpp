#include "io/fsl/topup_files.h"

#include <fmt/core.h>

#include "dwi/acquisition/images.h"

namespace twinvox {
namespace {

/// Adding zero turns -0 into 0.
std::string spaced(double value) { return fmt::format("{:.10g}  ", value + 0.0); }

}  // namespace

void write_coefficients(const std::string& base, OutputType type, const SplineField& stored, const CentredGrid& grid) {
  std::vector<float> coefficients = stored.coefficients;
  FslWriter(base, type, FslHeader::of_coefficients(stored.counts(), stored.spacings(), grid), 1).append(coefficients);
}

std::string movements_text(std::span<const Pose> to_reference) {
  std::string text;
  for (const Pose& pose : to_reference) {
    for (const double value : to_eddy(pose)) text += spaced(value);
    text += "\n";
  }
  return text;
}

std::string flirt_text(const Pose& pose, const CentredGrid& grid) {
  const Pose to_centre{.offset = widened(grid.position({}))};
  const Pose flirt = rigid_inverse(to_centre) * pose * to_centre;
  std::string text;
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column) text += spaced(flirt.matrix.rows[row][column]);
    text += spaced(flirt.offset[row]) + "\n";
  }
  return text + "0  0  0  1  \n";
}

}  // namespace twinvox

#include "io/fsl/topup_files.h"

#include <fmt/core.h>

#include "dwi/acquisition/images.h"
#include "io/file/sealed_file.h"

namespace twinvox {
namespace {

constexpr std::string_view field_signature = "twinvox topup estimate, version 1\n";

template <typename Visitor, typename SomeEstimate>
void visit_field_estimate(Visitor& visit, SomeEstimate& estimate) {
  visit(estimate.field.knots);
  visit(estimate.field.coefficients);
  visit(estimate.to_reference);
  visit(estimate.smoothness);
}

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

void write_field_estimate(const Path& path, const FieldEstimate& estimate) {
  SealedWriter write(field_signature);
  visit_field_estimate(write, estimate);
  write.save(path);
}

std::optional<FieldEstimate> read_field_estimate(const Path& path) {
  SealedReader read(path, field_signature);
  if (!read.is_whole()) return std::nullopt;
  FieldEstimate estimate;
  visit_field_estimate(read, estimate);
  return estimate;
}

}  // namespace twinvox

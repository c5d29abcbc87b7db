#include "io/fsl/field_files.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"
#include "dwi/acquisition/images.h"
#include "dwi/topup/knots.h"
#include "io/bids/bids.h"
#include "io/file/table.h"

namespace twinvox {
namespace {

std::vector<std::vector<double>> read_rows(const Path& path, size_t width, const char* expected) {
  std::vector<std::vector<double>> rows = read_table(path).rows;
  const auto is_sound = [&](const std::vector<double>& row) {
    return row.size() == width && std::ranges::all_of(row, [](double value) { return std::abs(value) < 1e6; });
  };
  if (rows.empty() || !std::ranges::all_of(rows, is_sound))
    throw InputError("{} must hold {}", path.string(), expected);
  return rows;
}

/// FLIRT measures from the first voxel, and a CentredGrid from the centre.
Pose read_flirt_matrix(const Path& path, const CentredGrid& from, const CentredGrid& to) {
  const auto rows = read_rows(path, 4, "a FLIRT matrix: four rows of four numbers");
  if (rows.size() != 4) throw InputError("{} has {} rows; a FLIRT matrix has four", path.string(), rows.size());
  Pose pose;
  for (int row = 0; row < 3; ++row) {
    pose.matrix.rows[row] = {rows[row][0], rows[row][1], rows[row][2]};
    pose.offset[row] = rows[row][3];
  }
  const Mat3 square = pose.matrix * transposed(pose.matrix);
  for (int row = 0; row < 3; ++row) {
    if (norm(square.rows[row] - Mat3{}.rows[row]) > 0.01 || determinant(pose.matrix) < 0) {
      throw InputError("{} is not a rigid transform; register the field with six degrees of freedom", path.string());
    }
  }
  return shift_by(widened(to.position({}))) * pose * shift_by(-1 * widened(from.position({})));
}

}  // namespace

FieldFile::FieldFile(const std::string& name, const FslImage& series)
    : image_(name), grid_(series.grid()), files_(image_.files()) {
  if (image_.volumes() != 1) {
    throw InputError("{} has {} volumes; a field has one", image_.name(), image_.volumes());
  }
}

FieldFile FieldFile::from_topup(const std::string& base, const FslImage& series) {
  FieldFile field(base + "_fieldcoef", series);
  const FslHeader& header = field.image_.header();
  if (header.intent() != cubic_coefficients_intent) {
    throw InputError(
        "{} does not hold cubic spline coefficients (intent code {}); give topup's --fout image with --field",
        field.image_.name(), header.intent());
  }
  const CentredGrid described = header.described_grid();
  const Vec3 spacing = widened(series.grid().spacing);
  if (described.size != series.grid().size || !(norm(widened(described.spacing) - spacing) < 0.01 * norm(spacing))) {
    const auto text = [](const CentredGrid& grid) {
      return fmt::format("{} x {} x {} voxels of {:.4g} x {:.4g} x {:.4g} mm", grid.size.x, grid.size.y, grid.size.z,
                         grid.spacing.x, grid.spacing.y, grid.spacing.z);
    };
    throw InputError("{} describes {}, but {} has {}; run topup on images of that grid", field.image_.name(),
                     text(described), series.name(), text(series.grid()));
  }
  field.holds_coefficients_ = true;
  field.files_.emplace_back(base + "_movpar.txt");
  for (const auto& row : read_rows(field.files_.back(), 6, "topup's movements: rows of six numbers")) {
    field.poses_.push_back(rigid_inverse(pose_from_eddy({row[0], row[1], row[2], row[3], row[4], row[5]})));
  }
  return field;
}

FieldFile FieldFile::from_image(const std::string& name, const Path& matrix, const FslImage& series) {
  FieldFile field(name, series);
  if (matrix.empty()) {
    field.image_.require_grid_of(series);
  } else {
    field.files_.push_back(matrix);
    field.to_field_ = rigid_inverse(read_flirt_matrix(matrix, field.image_.grid(), series.grid()));
  }
  return field;
}

FieldFile FieldFile::from_map(const std::string& name, const FslImage& series) {
  FieldFile field(name, series);
  field.is_measured_ = true;
  if (!field.image_.has_grid_of(series)) field.to_field_ = series.pose_to(field.image_);
  const Sidecar sidecar = read_sidecars(field.image_.name());
  field.files_.insert(field.files_.end(), sidecar.files.begin(), sidecar.files.end());
  constexpr double proton_hz_per_tesla = 42.577478e6;
  const std::map<std::string, double> factors{{"", 1}, {"hz", 1}, {"rad/s", 0.5 / pi}, {"t", proton_hz_per_tesla}};
  const auto factor = factors.find(lower_case(sidecar.units));
  const std::string stem = without_image_extension(field.image_.name());
  const auto is_raw_kind = [](const std::string& word) { return word == "PHASE" || word == "MAGNITUDE"; };
  const bool is_raw = stem.ends_with("_phasediff") || std::ranges::any_of(sidecar.image_type, is_raw_kind);
  if (factor == factors.end() || (sidecar.units.empty() && is_raw)) {
    throw InputError("{} is no field: {}. Give a map in Hz, rad/s or T, and say which in its sidecar's Units",
                     field.image_.name(),
                     sidecar.units.empty() ? "by its name or its ImageType it holds phases or magnitudes"
                                           : fmt::format("its Units are '{}'", excerpt(sidecar.units)));
  }
  field.hz_per_unit_ = static_cast<float>(factor->second);
  return field;
}

std::vector<std::string> FieldFile::check_against(const Level& level, const Encoding& scan) const {
  std::vector<std::string> warnings;
  const double covered = to_field_ ? covered_share(level.mask_voxels(), grid_, *to_field_, image_.grid()) : 1;
  const std::string extent =
      fmt::format("by its header {} covers only {:.0f}% of the brain", image_.name(), 100 * covered);
  if (covered < 0.6) throw InputError("{}; give a field of this head, in the scanner's coordinates", extent);
  if (covered < 0.97) warnings.push_back(extent + "; beyond it the field is a guess, and distortion may stay");
  // A measured map folds under 0.1% of the brain, and the same map in rad/s 2%.
  const double folded = folded_share(level, scan);
  const std::string folds = fmt::format(
      "{} would fold {:.1f}% of the brain over itself; check that it is an unwrapped field in Hz, and the readout time",
      image_.name(), 100 * folded);
  if (folded > 0.1) throw InputError("{}", folds);
  if (folded > 0.007) warnings.push_back(folds);
  return warnings;
}

std::vector<float> FieldFile::read_hz() const {
  std::vector<float> values = image_.read_volume();
  if (holds_coefficients_) {
    // They are in FSL's frame already, whatever their own header says.
    return spline_field(values, image_.grid().size, image_.header().stated_spacing(), grid_.size);
  }
  image_.header().reorient(values);
  for (float& value : values) value *= hz_per_unit_;
  if (is_measured_) clean_measured_field(values, image_.grid());
  return to_field_ ? resampled(values, image_.grid(), *to_field_, grid_) : values;
}

}  // namespace twinvox

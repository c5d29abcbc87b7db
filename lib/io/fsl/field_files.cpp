#include "io/fsl/field_files.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/error.h"
#include "core/text.h"
#include "dwi/acquisition/images.h"
#include "dwi/fieldmap/field_map.h"
#include "io/bids/bids.h"
#include "io/file/table.h"

namespace twinvox {
namespace {

Rows read_rows(const Path& path, size_t width, const char* expected) {
  Rows rows = read_table(path).rows;
  const auto is_sound = [](double value) { return std::abs(value) < 1e6; };
  if (!has_width(rows, width) || !std::ranges::all_of(std::views::join(rows), is_sound))
    throw InputError("{} must hold {}", path.string(), expected);
  return rows;
}

/// FLIRT measures from the first voxel, and a CentredGrid from the centre.
Pose read_flirt_matrix(const Path& path, const CentredGrid& from, const CentredGrid& to) {
  const auto rows = read_rows(path, 4, "a FLIRT matrix: four rows of four numbers");
  if (rows.size() != 4) throw InputError("{} has {} rows; a FLIRT matrix has four", path.string(), rows.size());
  const Pose pose = affine_in(rows);
  const Mat3 square = pose.matrix * transposed(pose.matrix);
  for (int row = 0; row < 3; ++row) {
    if (norm(square.rows[row] - Mat3{}.rows[row]) > 0.01 || determinant(pose.matrix) < 0) {
      throw InputError("{} is not a rigid transform; register the field with six degrees of freedom", path.string());
    }
  }
  return shift_by(widened(to.position({}))) * pose * shift_by(-1 * widened(from.position({})));
}

}  // namespace

FieldFile::FieldFile(const FslImage& stored, const SeriesSource& series)
    : GivenField{std::make_shared<FslImage>(stored), series.grid()}, files(stored.files()) {
  if (stored.volumes() != 1) throw InputError("{} has {} volumes; a field has one", stored.name(), stored.volumes());
}

FieldFile FieldFile::from_topup(const std::string& base, const SeriesSource& series) {
  const FslImage coefficients(base + "_fieldcoef");
  FieldFile field(coefficients, series);
  const FslHeader& header = coefficients.header();
  if (header.intent() != cubic_coefficients_intent) {
    throw InputError(
        "{} does not hold cubic spline coefficients (intent code {}); give topup's --fout image with --field",
        field.image->name(), header.intent());
  }
  const CentredGrid described = header.described_grid();
  const Vec3 spacing = widened(series.grid().spacing);
  if (described.size != series.grid().size || !(norm(widened(described.spacing) - spacing) < 0.01 * norm(spacing))) {
    const auto text = [](const CentredGrid& grid) {
      return fmt::format("{} x {} x {} voxels of {:.4g} x {:.4g} x {:.4g} mm", grid.size.x, grid.size.y, grid.size.z,
                         grid.spacing.x, grid.spacing.y, grid.spacing.z);
    };
    throw InputError("{} describes {}, but {} has {}; run topup on images of that grid", field.image->name(),
                     text(described), series.name(), text(series.grid()));
  }
  field.knot_voxels = header.stated_spacing();
  field.files.emplace_back(base + "_movpar.txt");
  for (const auto& row : read_rows(field.files.back(), 6, "topup's movements: rows of six numbers")) {
    field.poses.push_back(rigid_inverse(pose_from_eddy({row[0], row[1], row[2], row[3], row[4], row[5]})));
  }
  return field;
}

FieldFile FieldFile::from_image(const std::string& name, const Path& matrix, const SeriesSource& series) {
  FieldFile field(FslImage(name), series);
  if (matrix.empty()) {
    field.image->require_grid_of(series);
  } else {
    field.files.push_back(matrix);
    field.to_field = rigid_inverse(read_flirt_matrix(matrix, field.image->grid(), series.grid()));
  }
  return field;
}

FieldFile FieldFile::from_map(const std::string& name, const SeriesSource& series) {
  FieldFile field(FslImage(name), series);
  field.is_measured = true;
  if (!field.image->has_grid_of(series)) field.to_field = series.pose_to(*field.image);
  const Sidecar sidecar = read_sidecars(field.image->name());
  field.files.insert(field.files.end(), sidecar.files.begin(), sidecar.files.end());
  const std::optional<double> factor = sidecar.units.empty() ? 1 : hz_per(sidecar.units);
  const std::string stem = without_image_extension(field.image->name());
  const auto is_raw_kind = [](const std::string& word) { return word == "PHASE" || word == "MAGNITUDE"; };
  const bool is_raw = stem.ends_with("_phasediff") || std::ranges::any_of(sidecar.image_type, is_raw_kind);
  if (!factor || (sidecar.units.empty() && is_raw)) {
    throw InputError(
        "{} is no field: {}. Give a map in Hz, rad/s or T, and say which in its sidecar's Units; or give phases with "
        "--fieldmap",
        field.image->name(),
        sidecar.units.empty() ? "by its name or its ImageType it holds phases or magnitudes"
                              : fmt::format("its Units are '{}'", excerpt(sidecar.units)));
  }
  field.hz_per_unit = static_cast<float>(*factor);
  return field;
}

}  // namespace twinvox

#include "io/fsl/stored_correction.h"

#include "dwi/checks/input_checks.h"
#include "io/file/table.h"
#include "io/fsl/eddy_tables.h"

namespace twinvox {

StoredCorrection::StoredCorrection(const std::string& base, ScanFiles tables, const std::string& mask,
                                   const std::string& field, Findings& findings) {
  const FslImage series(base), brain(mask);
  check_mask(brain, series);
  if (tables.bvecs.empty()) tables.bvecs = base + ".eddy_rotated_bvecs";
  // After --resamp=lsr the series holds one volume for each pair, and the tables describe all.
  const int64_t volumes = std::ssize(read_table(base + ".eddy_parameters").rows);
  if (volumes != series.volumes() && volumes != 2 * series.volumes())
    throw InputError("{}.eddy_parameters has {} rows, and {} has {} volumes; give the outputs of one run", base,
                     volumes, series.name(), series.volumes());
  estimate_.parameters = read_parameters(base + ".eddy_parameters", volumes);
  const Int3 size = series.grid().size;
  problem_ = std::make_unique<EddyProblem>(read_scans(tables, volumes, series.name(), findings).scans,
                                           or_single_slices({}, size.z), EddySettings(), false);
  problem_->settings.outliers.replace = is_image_there(base + ".eddy_outlier_free_data");
  read_scores(base, size.z);

  std::vector<float> hz;
  if (!field.empty()) {
    const FslImage image(field);
    check_mask(image, series);
    hz = image.read_like(series);
  }
  samples_ = series.read_like(series);
  level_ = std::make_unique<Level>(series.grid(), samples_, read_mask(brain, series), hz);
  if (!is_image_there(base + ".eddy_cnr_maps")) return;
  const FslImage maps(base + ".eddy_cnr_maps");
  maps.require_grid_of(series);
  const std::vector<Shell>& shells = problem_->shells;
  if (maps.volumes() == std::ssize(shells) + (shells.front().is_weighted() ? 1 : 0)) {
    contrast_maps_ = maps.read_like(series);
  } else {
    findings.warn("{} is left out: it has {} volumes, and {} gives {}", maps.name(), maps.volumes(),
                  tables.bvals.string(), describe_shells(shells));
  }
}

void StoredCorrection::read_scores(const std::string& base, int64_t slices) {
  if (!std::filesystem::exists(base + ".eddy_outlier_map")) return;
  const auto read_map = [&](const char* suffix) {
    const Rows rows = read_table(base + suffix, usual_most_numbers + problem_->volumes() * slices).rows;
    if (std::ssize(rows) == problem_->volumes() && has_width(rows, slices)) return rows;
    throw InputError("{}{} does not have {} rows of {} slices; give the outputs of one run, on the grid of its input",
                     base, suffix, problem_->volumes(), slices);
  };
  const Rows marks = read_map(".eddy_outlier_map"), deviations = read_map(".eddy_outlier_n_stdev_map");
  for (int64_t k = 0; k < problem_->volumes() * slices; ++k) {
    const auto mean = static_cast<float>(deviations[k / slices][k % slices]);
    estimate_.scores.push_back(
        {.mean = mean, .noise = mean != 0 ? 1.0F : 0.0F, .is_outlier = marks[k / slices][k % slices] != 0 ? 1 : 0});
  }
}

}  // namespace twinvox

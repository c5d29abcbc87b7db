#include "jobs/eddy_inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "dwi/acquisition/wild_values.h"
#include "dwi/eddy/excitations.h"
#include "io/fsl/eddy_tables.h"

namespace twinvox {
namespace {

SliceGroups slice_groups_of(const EddyRequest& request, int64_t slices) {
  if (!request.slspec.empty()) return read_slspec(request.slspec, slices);
  if (!request.sidecar.empty()) return read_sidecar_timing(request.sidecar, slices);
  const SliceGroups groups = multiband_groups(slices, request.multiband, request.removed_slice);
  return request.slice_order.empty() ? groups : in_listed_order(groups, request.slice_order);
}

FslImage field_changes_for(const FslImage& series, const std::string& name) {
  FslImage image(name);
  image.require_grid_of(series);
  if (image.volumes() != 2) {
    throw InputError("{} does not have 2 volumes, for pitch and roll; give an .eddy_mbs_first_order_fields image",
                     image.name());
  }
  return image;
}

}  // namespace

EddyInputs::EddyInputs(const EddyRequest& request, JobOutline& outline)
    : series_(request.series), mask_(request.mask), fill_empty_planes_(request.fill_empty_planes) {
  check_series_size(series_.name(), series_.grid().size, series_.volumes());
  check_mask(mask_, series_);
  if (request.settings.reference >= series_.volumes()) {
    throw InputError("--ref_scan_no={}, but {} has volumes 0 to {}", request.settings.reference, series_.name(),
                     series_.volumes() - 1);
  }
  if (!request.topup.empty()) field_ = FieldFile::from_topup(request.topup, series_);
  if (!request.field.empty()) field_ = FieldFile::from_image(request.field, request.field_matrix, series_);

  const ScanTable table = read_scans(request.tables, series_.volumes(), series_.name(), outline.findings);
  problem_.emplace(table.scans, slice_groups_of(request, series_.grid().size.z), request.settings, field_.has_value());
  check_problem(*problem_, request);
  if (!request.initial_field_changes.empty())
    field_changes_ = field_changes_for(series_, request.initial_field_changes);
  choose_initial_parameters(request, table.rows, outline.findings);

  const ScanFiles& tables = request.tables;
  for (const std::vector<Path>& files :
       {series_.files(), mask_.files(), field_ ? field_->files() : std::vector<Path>(),
        field_changes_ ? field_changes_->files() : std::vector<Path>(),
        std::vector{tables.bvals, tables.bvecs, tables.acqp, tables.index, request.initial_parameters, request.slspec,
                    request.sidecar, request.slice_order, request.initial_movement_over_time}}) {
    std::ranges::copy_if(files, std::back_inserter(outline.inputs), [](const Path& path) { return !path.empty(); });
  }
  Findings& findings = outline.findings;
  findings.notes.push_back("Volumes: " + describe_shells(problem_->shells));
  if (problem_->merged_shells.size() < problem_->shells.size()) {
    findings.notes.push_back("Small shells are pooled: " + describe_shells(problem_->merged_shells));
  }
  if (request.settings.outliers.unit != OutlierUnit::slice &&
      std::ssize(problem_->slice_groups) == series_.grid().size.z) {
    findings.warnings.emplace_back(
        "--ol_type has no multiband groups to test, so slices are tested singly; give --mb, --slspec or --json");
  }
  findings.corrects_first_release |= field_ && problem_->anchor > 0 && problem_->is_registered(0);
  findings.details["volumes"] = series_.volumes();
  findings.details["voxels"] = series_.grid().voxels();
  findings.details["shells"] = std::ranges::count_if(problem_->shells, &Shell::is_weighted);
}

void EddyInputs::read_initial_parameters(const EddyRequest& request) {
  initial_ = read_parameters(request.initial_parameters, series_.volumes());
  for (int64_t n = 0; n < series_.volumes(); ++n) {
    const auto beyond = std::span(initial_[n].eddy_hz).subspan(problem_->terms_of(n));
    if (std::ranges::all_of(beyond, [](double hz) { return hz == 0; })) continue;
    throw InputError("{} gives volume {} more eddy terms than its model has; raise --{}",
                     request.initial_parameters.string(), n, problem_->scans[n].is_weighted() ? "flm" : "b0_flm");
  }
}

void EddyInputs::choose_initial_parameters(const EddyRequest& request, std::span<const int64_t> rows,
                                           Findings& findings) {
  initial_.resize(series_.volumes());
  if (!request.initial_parameters.empty()) read_initial_parameters(request);
  if (const Path& path = request.initial_movement_over_time; !path.empty()) {
    excitation_offsets_ = offsets_from_mean(
        read_movement_over_time(path, series_.volumes(), std::ssize(problem_->slice_groups)), initial_);
  }
  if (!request.initial_parameters.empty() || !excitation_offsets_.empty()) {
    if (!field_) return;
    // Written poses start from the reference volume, and the field does not.
    const std::vector<Pose>& measured = field_->poses();
    const int64_t row = rows[problem_->anchor];
    const Pose to_field =
        rigid_inverse(initial_[problem_->anchor].pose) * (row < std::ssize(measured) ? measured[row] : Pose());
    for (VolumeParameters& placement : initial_) placement.pose = placement.pose * to_field;
    return;
  }
  if (request.topup.empty()) return;
  const std::vector<Pose>& poses = field_->poses();
  for (size_t n = 0; n < rows.size(); ++n) {
    if (rows[n] < std::ssize(poses)) initial_[n].pose = poses[rows[n]];
  }
  if (std::ranges::max(rows) >= std::ssize(poses)) {
    findings.warnings.push_back(fmt::format("{} names row {}, and {}_movpar.txt has {}; those volumes start unmoved",
                                            request.tables.index.string(), std::ranges::max(rows) + 1, request.topup,
                                            poses.size()));
  }
}

Estimate EddyInputs::initial_estimate() const {
  Estimate estimate{.parameters = initial_, .excitation_offsets = excitation_offsets_};
  std::vector<float>& changes = estimate.field_changes.hz_per_degree;
  if (problem_->settings.field_changes.is_modelled) changes.resize(2 * series_.grid().voxels());
  if (field_changes_) {
    field_changes_->read(changes);
    series_.header().reorient(changes);
  }
  return estimate;
}

const Level& EddyInputs::level() {
  if (level_) return *level_;
  const CentredGrid& grid = series_.grid();
  const std::vector<std::uint8_t> mask = read_mask();
  const std::vector<float> field = field_ ? field_->read_hz() : std::vector<float>();
  const std::span samples(samples_.emplace(series_.volumes() * grid.voxels()).data(),
                          series_.volumes() * grid.voxels());
  series_.read(samples);
  series_.header().reorient(samples);
  parallel_for(fill_empty_planes_ ? series_.volumes() : 0, [&](int64_t n) {
    fill_empty_planes(samples.subspan(n * grid.voxels(), grid.voxels()), grid.size, problem_->scans[n].axis);
  });
  wild_warning_ =
      replace_wild_values(grid, find_wild_values(grid, samples, problem_->merged_shell_of), samples, series_.name());
  level_.emplace(grid, samples, mask, field);
  const std::span<const float> anchor = level_->view().volume(problem_->anchor);
  if (std::ranges::all_of(level_->mask_voxels(), [&](int64_t voxel) { return anchor[voxel] == 0; })) {
    level_.reset();
    throw InputError("volume {} of {} is zero throughout the mask {}; check that the two belong together",
                     problem_->anchor, series_.name(), mask_.name());
  }
  return *level_;
}

}  // namespace twinvox

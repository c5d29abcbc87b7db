#include "io/fsl/eddy_files.h"

#include "dwi/eddy/excitations.h"
#include "io/fsl/eddy_tables.h"
#include "io/fsl/field_files.h"

namespace twinvox {
namespace {

SliceGroups slice_groups_of(const EddyRequest& request, int64_t slices) {
  if (!request.slspec.empty()) return read_slspec(request.slspec, slices);
  if (!request.sidecar.empty()) return read_sidecar_timing(request.sidecar, slices);
  const SliceGroups groups = multiband_groups(slices, request.multiband, request.removed_slice);
  return request.slice_order.empty() ? groups : in_listed_order(groups, request.slice_order);
}

std::vector<VolumeParameters> read_initial_parameters(const EddyRequest& request, const EddyProblem& problem) {
  std::vector<VolumeParameters> initial = read_parameters(request.initial_parameters, problem.volumes());
  for (int64_t n = 0; n < problem.volumes(); ++n) {
    const auto beyond = std::span(initial[n].eddy_hz).subspan(problem.terms_of(n));
    if (std::ranges::all_of(beyond, [](double hz) { return hz == 0; })) continue;
    throw InputError("{} gives volume {} more eddy terms than its model has; raise --{}",
                     request.initial_parameters.string(), n, problem.scans[n].is_weighted() ? "flm" : "b0_flm");
  }
  return initial;
}

/// `rows` are each volume's in the table of phase encodings, and so in topup's movements.
void choose_start(const EddyRequest& request, const std::optional<FieldFile>& field, std::span<const int64_t> rows,
                  Eddy& eddy, Findings& findings) {
  const EddyProblem& problem = eddy.problem();
  std::vector<VolumeParameters>& initial = eddy.start().parameters;
  if (!request.initial_parameters.empty()) initial = read_initial_parameters(request, problem);
  if (const Path& path = request.initial_movement_over_time; !path.empty()) {
    eddy.start().excitation_offsets =
        offsets_from_mean(read_movement_over_time(path, problem.volumes(), std::ssize(problem.slice_groups)), initial);
  }
  if (!request.initial_parameters.empty() || !eddy.start().excitation_offsets.empty()) {
    if (!field) return;
    // Written poses start from the reference volume, and the field does not.
    const std::vector<Pose>& measured = field->poses;
    const int64_t row = rows[problem.anchor];
    const Pose to_field =
        rigid_inverse(initial[problem.anchor].pose) * (row < std::ssize(measured) ? measured[row] : Pose());
    for (VolumeParameters& placement : initial) placement.pose = placement.pose * to_field;
    return;
  }
  if (request.topup.empty()) return;
  const std::vector<Pose>& poses = field->poses;
  for (size_t n = 0; n < rows.size(); ++n) {
    if (rows[n] < std::ssize(poses)) initial[n].pose = poses[rows[n]];
  }
  if (std::ranges::max(rows) >= std::ssize(poses)) {
    findings.warn("{} names row {}, and {}_movpar.txt has {}; those volumes start unmoved",
                  request.tables.index.string(), std::ranges::max(rows) + 1, request.topup, poses.size());
  }
}

}  // namespace

void set_eddy_job(const EddyRequest& request, const EddySink& also, Job& job) {
  const auto open = [&](const std::string& name) -> const FslImage& {
    const auto& image = job.keep<FslImage>(name);
    job.add_inputs(image.files());
    return image;
  };
  const FslImage &series = open(request.series), &mask = open(request.mask);
  check_series_size(series, series.volumes());  // It would explain tables of another length.
  std::optional<FieldFile> field;
  if (!request.topup.empty()) field = FieldFile::from_topup(request.topup, series);
  if (!request.field.empty()) field = FieldFile::from_image(request.field, request.field_matrix, series);
  if (field) job.add_inputs(field->files);
  const auto& [bvals, bvecs, acqp, index] = request.tables;
  job.add_inputs({bvals, bvecs, acqp, index, request.initial_parameters, request.slspec, request.sidecar,
                  request.slice_order, request.initial_movement_over_time});
  const ScanTable table = read_scans(request.tables, series.volumes(), series.name(), job.findings);

  const EddyInputs inputs{
      .series = series,
      .mask = mask,
      .scans = table.scans,
      .slice_groups = slice_groups_of(request, series.grid().size.z),
      .tables = {bvals, bvecs, acqp, index},
      .field = field,
      .field_changes = request.initial_field_changes.empty() ? nullptr : &open(request.initial_field_changes),
      .fills_empty_planes = request.fill_empty_planes};
  Eddy& eddy = job.set_operation<Eddy>(
      inputs, request.settings, [request, also, &series, &job](Estimation& estimation, const Estimate& estimate) {
        write_eddy_outputs(request, series.header(), estimation, estimate, job);
        also(estimation, estimate);
      });
  choose_start(request, field, table.rows, eddy, job.findings);
  job.findings.notes.insert(job.findings.notes.end(), request.notes.begin(), request.notes.end());
  declare_eddy_outputs(request, eddy.problem(), job);
  job.disk = eddy_disk(request, eddy.problem(), series.grid().voxels());
}

}  // namespace twinvox

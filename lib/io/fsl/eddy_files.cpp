#include "io/fsl/eddy_files.h"

#include <future>

#include "dwi/acquisition/images.h"
#include "dwi/eddy/excitations.h"
#include "dwi/eddy/problem.h"
#include "io/fsl/eddy_tables.h"
#include "io/fsl/field_files.h"

namespace twinvox {
namespace {

constexpr Tolerance image_tolerance{.relative_l2 = 1e-3}, position_tolerance{.max_absolute = 0.01};
/// Scores are compared only within twice this of the threshold, so the backends may disagree on no slice beyond it.
constexpr double score_slack = 0.25;

constexpr const char *outlier_free = ".eddy_outlier_free_data", *with_outliers = ".eddy_with_outliers";
constexpr const char *contrast_maps = ".eddy_cnr_maps", *residuals = ".eddy_residuals", *eddy_fields = ".eddy_fields";
constexpr const char* field_changes = ".eddy_mbs_first_order_fields";
constexpr const char *command_text = ".eddy_command_txt", *options_text = ".eddy_values_of_all_input_parameters";
constexpr const char *positions_stand_in = "positions.txt", *scores_stand_in = "scores.txt";

std::string displacements_of(int64_t volume) { return fmt::format(".eddy_displacement_fields.{:03}", volume); }

std::string image_base(const EddyOutputs& request, const std::string& suffix) {
  return suffix.empty() ? without_image_extension(request.base) : request.base + suffix;
}

/// Where some voxels of the mask were recorded, in mm. Unlike parameters, positions have one unit and one meaning.
std::string positions_text(const Estimation& estimation, const Estimate& estimate) {
  constexpr size_t count = 27;
  const CentredGrid& grid = estimation.level().grid();
  const std::vector<int64_t>& mask = estimation.level().mask_voxels();
  std::string text;
  const Correction correction = estimation.correction_for(estimate);
  const Susceptibility field =
      correction.field_changes.empty() ? Susceptibility{} : susceptibility_of(estimation.level(), correction);
  for (size_t n = 0; n < correction.warps.size(); ++n) {
    for (size_t k = 0; k < count; ++k) {
      const Int3 voxel = voxel_at(mask[(2 * k + 1) * mask.size() / (2 * count)], grid.size);
      const EpiWarp& warp =
          correction.slice_warps.empty() ? correction.warps[n] : correction.slice_warps[n * grid.size.z + voxel.z];
      const Vec3 index = widened(recorded_at(warp, grid, voxel, field.at(warp, grid, voxel)).index);
      for (int axis = 0; axis < 3; ++axis) text += fmt::format("{:.5f} ", index[axis] * grid.step(axis));
    }
    text += "\n";
  }
  return text;
}

std::string scores_text(const Estimate& estimate, const OutlierSettings& settings, int64_t slices) {
  std::string text;
  for (size_t k = 0; k < estimate.scores.size(); ++k) {
    const double beyond = estimate.scores[k].severity(settings) - settings.threshold;
    text += fmt::format("{:.3f}{}", std::clamp(beyond, -2 * score_slack, 2 * score_slack),
                        (k + 1) % slices == 0 ? '\n' : ' ');
  }
  return text;
}

/// Of the outputs that hold a volume for each of the series.
DiskNeed eddy_disk(const EddyOutputs& request, const EddyProblem& problem, int64_t voxels) {
  const std::array wanted{true, problem.settings.outliers.replace, request.also_with_outliers, request.residuals,
                          request.eddy_fields};
  const int64_t series = std::ranges::count(wanted, true) + (request.displacement_fields ? 3 : 0);
  return request.output_type.disk_for(series * problem.volumes() * voxels);
}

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
    for (VolumeParameters& volume : initial) volume.pose = volume.pose * to_field;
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

void declare_eddy_outputs(const EddyOutputs& request, const EddyProblem& problem, Job& job) {
  std::vector<Output>& outputs = job.outputs;
  const auto image = [&](bool wanted, const std::string& suffix, std::optional<Tolerance> tolerance = std::nullopt) {
    if (wanted) add_image_outputs(outputs, request.output_type, image_base(request, suffix), tolerance);
  };
  image(true, "", image_tolerance);
  image(problem.settings.outliers.replace, outlier_free, image_tolerance);
  image(request.also_with_outliers, with_outliers, image_tolerance);
  image(request.contrast_maps, contrast_maps);
  image(request.residuals, residuals);
  image(request.eddy_fields, eddy_fields);
  image(problem.settings.field_changes.is_modelled, field_changes);
  for (int64_t n = 0; n < problem.volumes(); ++n) image(request.displacement_fields, displacements_of(n));
  for (const std::string& suffix : eddy_table_suffixes(problem.settings)) {
    Output& output = outputs.emplace_back(Output{request.base + suffix});
    if (suffix == ".eddy_parameters") output = {output.path, position_tolerance, positions_stand_in};
    if (suffix == ".eddy_outlier_map") output = {output.path, Tolerance{.max_absolute = score_slack}, scores_stand_in};
    if (suffix.starts_with(".eddy_rotated_bvecs")) output.tolerance = Tolerance{.max_absolute = 2e-4};
  }
  for (const char* suffix : {command_text, options_text}) outputs.push_back({request.base + suffix});
}

VolumeSink eddy_image_sink(const EddyOutputs& request, const std::string& suffix, const FslHeader& header,
                           int64_t volumes, Monitor& monitor, const Job& job) {
  const auto writer = std::make_shared<FslWriter>(job.staged(image_base(request, suffix)).string(), request.output_type,
                                                  header, volumes);
  return [writer, &monitor](std::span<float> samples) {
    const HostStage stage(monitor, "write");
    writer->append(samples);
  };
}

std::vector<float> write_eddy_outputs(const EddyOutputs& request, const FslHeader& header, Estimation& estimation,
                                      const Estimate& estimate, const std::function<void()>& write_series,
                                      const Job& job) {
  Monitor& monitor = estimation.monitor();
  const EddyProblem& problem = estimation.problem();
  const Level& level = estimation.level();
  const auto image = [&](const std::string& suffix, int64_t volumes) {
    return eddy_image_sink(request, suffix, header, volumes, monitor, job);
  };

  const bool replaces = problem.settings.outliers.replace;
  // This series needs no backend, and fills the pauses of the other.
  std::future<void> acquired = std::async(thread_count() > 1 ? std::launch::async : std::launch::deferred, [&] {
    if (replaces) outlier_free_series(level, estimate.replaced_slices, image(outlier_free, problem.volumes()));
  });
  write_series();
  if (request.also_with_outliers)
    resampled_series(estimation, estimate, false, image(with_outliers, resampled_volumes(problem)));
  std::vector<float> maps;
  if (request.contrast_maps || request.residuals) {
    const VolumeSink discard = [](std::span<float>) {};
    maps =
        residuals_and_contrast(estimation, estimate, request.residuals ? image(residuals, problem.volumes()) : discard);
    std::vector<float> written = maps;
    if (request.contrast_maps) image(contrast_maps, std::ssize(maps) / level.grid().voxels())(written);
  }
  if (problem.settings.field_changes.is_modelled) {
    std::vector<float> changes = estimate.field_changes.hz_per_degree;
    image(field_changes, 2)(changes);
  }
  const Correction correction = estimation.correction_for(estimate);
  if (request.eddy_fields) {
    const VolumeSink sink = image(eddy_fields, problem.volumes());
    for (const EpiWarp& warp : correction.warps) {
      std::vector<float> field = eddy_field(level.grid(), warp);
      sink(field);
    }
  }
  for (int64_t n = 0; request.displacement_fields && n < problem.volumes(); ++n) {
    std::vector<float> field = displacement_field(level, correction, n);
    image(displacements_of(n), 3)(field);
  }

  acquired.get();
  const HostStage stage(monitor, "write");
  const int64_t slices = level.grid().size.z;
  std::map<std::string, std::string> tables = eddy_tables(problem, estimate, moments_of(level), slices);
  tables[command_text] = request.command_text;
  tables[options_text] = request.options_text;
  for (const auto& [suffix, text] : tables) write_atomically(job.staged(request.base + suffix), text);
  write_atomically(job.scratch(positions_stand_in), positions_text(estimation, estimate));
  write_atomically(job.scratch(scores_stand_in), scores_text(estimate, problem.settings.outliers, slices));
  return maps;
}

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
  const FslImage* changes = request.initial_field_changes.empty() ? nullptr : &open(request.initial_field_changes);
  const auto& [bvals, bvecs, acqp, index] = request.tables;
  job.add_inputs({bvals, bvecs, acqp, index, request.initial_parameters, request.slspec, request.sidecar,
                  request.slice_order, request.initial_movement_over_time});
  const ScanTable table = read_scans(request.tables, series.volumes(), series.name(), job.findings);

  const EddyInputs inputs{.series = series,
                          .mask = mask,
                          .scans = table.scans,
                          .slice_groups = slice_groups_of(request, series.grid().size.z),
                          .tables = {bvals, bvecs, acqp, index},
                          .field = field,
                          .field_changes = changes,
                          .fills_empty_planes = request.fill_empty_planes};
  Eddy& eddy = job.set_operation<Eddy>(
      inputs, request.settings, [request, also, &series, &job](Estimation& estimation, const Estimate& estimate) {
        const EddyProblem& problem = estimation.problem();
        const auto write_series = [&] {
          resampled_series(
              estimation, estimate, problem.settings.outliers.replace,
              eddy_image_sink(request, "", series.header(), resampled_volumes(problem), estimation.monitor(), job));
        };
        write_eddy_outputs(request, series.header(), estimation, estimate, write_series, job);
        also(estimation, estimate);
      });
  choose_start(request, field, table.rows, eddy, job.findings);
  job.findings.notes.insert(job.findings.notes.end(), request.notes.begin(), request.notes.end());
  declare_eddy_outputs(request, eddy.problem(), job);
  job.disk += eddy_disk(request, eddy.problem(), series.grid().voxels());
}

}  // namespace twinvox

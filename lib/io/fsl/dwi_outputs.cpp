#include "io/fsl/dwi_outputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/parallel.h"
#include "dwi/cleaning/noise_map.h"
#include "dwi/eddy/quality.h"
#include "dwi/pipeline/methods.h"
#include "io/file/json.h"
#include "io/fsl/eddy_tables.h"
#include "io/transform/transform_files.h"

namespace twinvox {
namespace {

constexpr const char *noise_suffix = "_noise", *bias_suffix = "_bias", *transform_suffix = "_to_anat.tfm",
                     *methods_suffix = "_methods.txt";

/// A text file for each suffix, except .bvec and .json, which depend on the estimate.
std::map<std::string, std::string> inferred_tables(const DwiSession& session) {
  std::vector<size_t> rows;
  std::string encodings;
  for (size_t row = 0; row < session.series().size() && session.series()[row].is_kept; ++row) {
    const std::vector<Encoding>& scans = session.series()[row].scans;
    for (int axis = 0; axis < 3; ++axis)
      encodings += axis != scans[0].axis ? "0 " : scans[0].readout < 0 ? "-1 " : "1 ";
    encodings += fmt::format("{}\n", std::abs(scans[0].readout));
    rows.resize(rows.size() + scans.size(), row + 1);
  }
  std::map<std::string, std::string> tables{{".bval", b_values_text(session.scans())},
                                            {index_suffix, fmt::format("{}\n", fmt::join(rows, " "))},
                                            {encodings_suffix, encodings}};
  for (const auto& group : session.slice_groups()) tables[slspec_suffix] += fmt::format("{}\n", fmt::join(group, " "));
  return tables;
}

/// A BIDS sidecar. The keys in lower case are this program's, and batches list those that are numbers.
std::string sidecar_text(const DwiResults& results, const CorrectedSummary& summary, const FinalSeries& written,
                         const Quality& quality) {
  const CentredGrid& grid = results.images.unweighted().grid;
  Json sidecar{{"format_version", 1}, {"SkullStripped", false}, {"series", Json::array()}};
  for (const AcquiredSeries& series : results.session.series()) {
    sidecar["series"].push_back({{"file", series.image->name()},
                                 {"volumes", series.image->volumes()},
                                 {"kept", series.is_kept},
                                 {"phase_encoding", series.direction},
                                 {"readout_seconds", std::abs(series.scans.front().readout)}});
  }
  sidecar["brain_ml"] = std::ranges::count(summary.mask, 1) * 1e-3 * grid.step(0) * grid.step(1) * grid.step(2);
  if (results.field != nullptr) sidecar["field_displacement_mm"] = results.field->displacement_mm;
  if (summary.agreement) {
    sidecar["b0_correlation_before"] = summary.agreement->before;
    sidecar["b0_correlation_after"] = summary.agreement->after;
  }
  for (const auto& [name, value] : quality.figures()) sidecar[name] = value;
  if (results.steps.denoises) sidecar["noise_median"] = median_noise(results.cleaning.noise, summary.mask);
  for (const auto& [name, value] : written.figures()) sidecar[name] = value;
  if (results.steps.anatomy != nullptr) sidecar["SpatialReference"] = results.steps.anatomy->name();
  return json_text(sidecar);
}

}  // namespace

void DwiOutputs::declare(const DwiPipeline& pipeline, Job& job) const {
  const DwiSession& session = pipeline.session();
  const EddyProblem& problem = pipeline.problem();
  declare_eddy_outputs(eddy, problem, job);
  std::vector<Output>& outputs = job.outputs;
  for (const auto& table : inferred_tables(session)) outputs.push_back({eddy.base + table.first});
  for (const char* suffix : {".bvec", ".json"}) outputs.push_back({eddy.base + suffix});
  add_image_outputs(outputs, eddy.output_type, mask_base);
  if (session.fits_field()) {
    add_image_outputs(outputs, eddy.output_type, field_base, displacement_tolerance, displacements_stand_in);
  } else if (session.has_field()) {
    add_image_outputs(outputs, eddy.output_type, field_base);
  }
  job.disk += eddy.output_type.disk_for((problem.volumes() + 2) * session.grid().voxels());

  const FurtherSteps& steps = pipeline.steps();
  if (!steps.is_any()) return;
  if (steps.denoises) add_image_outputs(outputs, eddy.output_type, eddy.base + noise_suffix);
  if (steps.removes_bias) add_image_outputs(outputs, eddy.output_type, eddy.base + bias_suffix);
  int64_t volumes = problem.volumes() + 2;
  for (const TensorMap& map : steps.fits_tensors ? tensor_maps() : std::span<const TensorMap>())
    add_image_outputs(outputs, eddy.output_type, eddy.base + "_" + map.name), volumes += map.volumes;
  if (steps.anatomy != nullptr) outputs.insert(outputs.end(), {{eddy.base + transform_suffix}, {mask_base + ".json"}});
  outputs.push_back({eddy.base + methods_suffix});
  job.disk += eddy.output_type.disk_for(volumes * steps.grid_for(session.first()).samples());
}

void DwiOutputs::write(const DwiResults& results, const CorrectedSummary& summary, FinalSeries& series,
                       const Job& job) const {
  const DwiSession& session = results.session;
  const FurtherSteps& steps = results.steps;
  Estimation& estimation = results.estimation;
  const FslHeader& own = dynamic_cast<const FslImage&>(session.first()).header();
  const FslHeader& space = steps.anatomy != nullptr ? dynamic_cast<const FslImage&>(*steps.anatomy).header() : own;
  const FslHeader header = steps.regrids() ? own.on_grid(series.grid(), space) : own;
  const auto write_series = [&] {
    series.write(eddy_image_sink(eddy, "", header, estimation.problem().volumes(), estimation.monitor(), job));
  };
  const std::vector<float> contrast = write_eddy_outputs(eddy, own, estimation, results.estimate, write_series, job);

  const HostStage stage(estimation.monitor(), "write");
  const auto image = [&](const std::string& base, const FslHeader& kind, const auto& values) {
    std::vector<float> samples(values.begin(), values.end());
    FslWriter(job.staged(base), eddy.output_type, kind, std::ssize(samples) / kind.grid().voxels()).append(samples);
  };
  image(mask_base, header.with_intent(0).with_pixels(PixelType::uint8), series.mask());
  if (session.has_field())
    image(field_base, own.with_intent(field_intent, dwi_field_name), estimation.level().field_hz());
  if (steps.denoises) image(eddy.base + noise_suffix, own.with_intent(0), results.cleaning.noise);
  if (steps.removes_bias) image(eddy.base + bias_suffix, own.with_intent(0), series.bias());
  if (const std::optional<TensorField>& tensors = series.tensors()) {
    const FslHeader plain = header.with_intent(0);
    parallel_for(std::ssize(tensor_maps()), [&](int64_t k) {
      image(eddy.base + "_" + tensor_maps()[k].name, plain,
            tensors->image(tensor_maps()[k], fsl_axes(series.grid().direction)));
    });
  }
  if (results.field != nullptr)
    write_atomically(job.scratch(displacements_stand_in), results.field->displacements_text());
  std::map<std::string, std::string> tables = inferred_tables(session);
  // Either may be taken for a fit, so both go with the series as it is written.
  tables[".bvec"] = tables[".eddy_rotated_bvecs"] = gradients_text(series.scans());
  tables[".json"] =
      sidecar_text(results, summary, series, {estimation.problem(), estimation.level(), results.estimate, contrast});
  if (const std::optional<Affine>& transform = series.from_anatomy()) {
    tables[transform_suffix] = itk_transform_text(*transform, grid_centre(series.grid()));
    write_atomically(job.staged(mask_base + ".json"),
                     json_text(Json{{"Type", "Brain"}, {"SpatialReference", steps.anatomy->name()}}));
  }
  if (steps.is_any()) tables[methods_suffix] = Methods(results).text();
  for (const auto& [suffix, text] : tables) write_atomically(job.staged(eddy.base + suffix), text);
}

}  // namespace twinvox

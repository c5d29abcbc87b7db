#include "io/fsl/dwi_outputs.h"

#include <fmt/format.h>

#include "io/file/json.h"

namespace twinvox {
namespace {

/// A text file for each suffix, except .bvec and .json, which depend on the estimate.
std::map<std::string, std::string> inferred_tables(const DwiSession& session) {
  std::vector<double> b_values;
  std::vector<size_t> rows;
  std::string encodings;
  for (size_t row = 0; row < session.series().size() && session.series()[row].is_kept; ++row) {
    const std::vector<Encoding>& scans = session.series()[row].scans;
    for (int axis = 0; axis < 3; ++axis)
      encodings += axis != scans[0].axis ? "0 " : scans[0].readout < 0 ? "-1 " : "1 ";
    encodings += fmt::format("{}\n", std::abs(scans[0].readout));
    for (const Encoding& scan : scans) b_values.push_back(scan.b);
    rows.resize(b_values.size(), row + 1);
  }
  std::map<std::string, std::string> tables{{".bval", fmt::format("{}\n", fmt::join(b_values, " "))},
                                            {index_suffix, fmt::format("{}\n", fmt::join(rows, " "))},
                                            {encodings_suffix, encodings}};
  for (const auto& group : session.slice_groups()) tables[slspec_suffix] += fmt::format("{}\n", fmt::join(group, " "));
  return tables;
}

/// A BIDS sidecar. The keys in lower case are this program's, and batches list those that are numbers.
std::string sidecar_text(const DwiResults& results, const CorrectedSummary& summary) {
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
  return json_text(sidecar);
}

}  // namespace

void DwiOutputs::declare(const DwiSession& session, const EddyProblem& problem, Job& job) const {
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
}

void DwiOutputs::write(const DwiResults& results, const CorrectedSummary& summary, const Job& job) const {
  const DwiSession& session = results.session;
  const FslHeader& header = dynamic_cast<const FslImage&>(session.first()).header();
  write_eddy_outputs(eddy, header, results.estimation, results.estimate, job);

  const HostStage stage(results.estimation.monitor(), "write");
  const auto image = [&](const std::string& base, const FslHeader& kind, const auto& values) {
    std::vector<float> samples(values.begin(), values.end());
    FslWriter(job.staged(base), eddy.output_type, kind, 1).append(samples);
  };
  image(mask_base, header.with_intent(0).with_pixels(PixelType::uint8), summary.mask);
  if (session.has_field())
    image(field_base, header.with_intent(field_intent, dwi_field_name), results.estimation.level().field_hz());
  if (results.field != nullptr)
    write_atomically(job.scratch(displacements_stand_in), results.field->displacements_text());
  std::map<std::string, std::string> tables = inferred_tables(session);
  tables[".bvec"] = read_text(job.staged(eddy.base + ".eddy_rotated_bvecs"), INT32_MAX);
  tables[".json"] = sidecar_text(results, summary);
  for (const auto& [suffix, text] : tables) write_atomically(job.staged(eddy.base + suffix), text);
}

}  // namespace twinvox

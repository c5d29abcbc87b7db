#include "jobs/dwi_outputs.h"

#include <fmt/format.h>

#include "cpu/backend.h"
#include "dwi/pipeline/brain_mask.h"
#include "io/file/json.h"
#include "jobs/dwi_page.h"
#include "jobs/eddy_outputs.h"
#include "jobs/fsl_outputs.h"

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

/// A b=0 volume of a series that is not kept. Without a fit nothing says how the head moved, so it is taken not to
/// have.
std::vector<float> corrected_for_field(const DwiResults& results, int64_t place) {
  const EncodedVolumes& recorded = results.images.unweighted();
  std::vector<float> corrected(recorded.grid.voxels());
  if (results.field != nullptr) {
    std::copy_n(&results.field->corrected[(place - results.images.first_fitted()) * corrected.size()], corrected.size(),
                corrected.begin());
  } else {
    // On the CPU, since the series may fill the GPU.
    Unwarper(recorded.grid, results.estimation.level().field_hz(), cubic_interpolator())
        .unwarp(recorded.volume(place),
                warps_of(std::vector<Pose>(1), std::span(recorded.scans).subspan(place, 1), recorded.grid),
                cpu::make_backend()->dwi(), 0, corrected);
  }
  return corrected;
}

/// What is needed of the corrected series, which is too large to keep.
CorrectedSummary summarise(const DwiResults& results) {
  const EddyProblem& problem = results.estimation.problem();
  const int64_t voxels = results.images.unweighted().grid.voxels();
  const DwiSession& session = results.request.session;
  CorrectedSummary summary{.unweighted = std::vector<float>(voxels),
                           .weighted = std::vector<float>(voxels),
                           .firsts = std::vector<std::vector<float>>(session.series().size())};
  const auto weighted = std::ranges::count_if(problem.scans, &Encoding::is_weighted);
  int64_t n = 0;
  corrected_series(results.estimation, results.estimate, true, [&](std::span<float> samples) {
    for (; !samples.empty(); samples = samples.subspan(voxels), ++n) {
      const bool is_weighted = problem.scans[n].is_weighted();
      std::vector<float>& mean = is_weighted ? summary.weighted : summary.unweighted;
      const float share = 1.0F / (is_weighted ? weighted : problem.volumes() - weighted);
      for (int64_t at = 0; at < voxels; ++at) mean[at] += share * samples[at];
      for (size_t series = 0; series < summary.firsts.size() && session.series()[series].is_kept; ++series) {
        const auto& choice = results.images.choice_of(series);
        if (!choice || n != session.first_volume_of(series) + choice->volume) continue;
        summary.firsts[series].assign(samples.begin(), samples.begin() + voxels);
      }
    }
  });
  for (size_t series = 0; series < summary.firsts.size(); ++series) {
    const auto& choice = results.images.choice_of(series);
    if (!choice || session.series()[series].is_kept) continue;
    summary.firsts[series] = corrected_for_field(results, choice->place);
  }
  summary.mask = results.request.mask.empty()
                     ? brain_mask(results.images.unweighted().grid, summary.unweighted, summary.weighted)
                     : results.images.mask();
  summary.mask.resize(voxels);
  // A model that is fitted where the series was blanked gives NaN or zero.
  for (int64_t at = 0; at < voxels; ++at) {
    if (summary.unweighted[at] == 0 && summary.weighted[at] == 0) summary.mask[at] = 0;
  }
  return summary;
}

/// Compares each series with the reference series, or with the first of a pair that gave the field by itself.
/// Returns the lowest agreement, if there is any.
std::optional<Agreement> check_series(const DwiResults& results, const CorrectedSummary& summary, Monitor& monitor) {
  const DwiSession& session = results.request.session;
  const EncodedVolumes& recorded = results.images.unweighted();
  size_t leader = session.reference();
  std::optional<Agreement> lowest;
  for (size_t series = 0; series < session.series().size(); ++series) {
    const auto& choice = results.images.choice_of(series);
    if (choice && choice->place > 0 && choice->place == results.images.first_fitted()) leader = series;
    if (!choice || series == leader) continue;
    const AcquiredSeries &first = session.series()[leader], &other = session.series()[series];
    const Agreement agreement{bright_correlation(recorded.volume(results.images.choice_of(leader).value().place),
                                                 recorded.volume(choice->place)),
                              bright_correlation(summary.firsts[leader], summary.firsts[series])};
    if (!lowest || agreement.after < lowest->after) lowest = agreement;
    const std::string pair = fmt::format("{} ({}) and {} ({})", first.image.name(), to_text(first.direction),
                                         other.image.name(), to_text(other.direction));
    // A volume that was only unwarped may differ by movement too, so only a change for the worse counts.
    if (!other.is_kept && results.field == nullptr && !agreement.fell()) continue;
    const std::optional<std::string> warning = warning_of(agreement, pair);
    if (!warning || choice->is_spoiled) continue;
    monitor.warn(*warning +
                 (!other.unlike.empty() && !agreement.fell() ? ". Their other " + other.unlike + " may be why"
                  : other.is_encoded_like(first) ? ". If one of them is reversed, correct its sidecar or give --pe"
                  : session.fits_field()         ? ". Check the axis and sign of each phase encoding"
                                                 : ". Check the field's sign and units, and each phase encoding"));
  }
  if (results.field != nullptr) results.field->check_size(monitor);
  return lowest;
}

/// A BIDS sidecar. The keys in lower case are this program's, and batches list those that are numbers.
std::string sidecar_text(const DwiResults& results, const CorrectedSummary& summary) {
  const CentredGrid& grid = results.images.unweighted().grid;
  Json sidecar{{"format_version", 1}, {"SkullStripped", false}, {"series", Json::array()}};
  for (const AcquiredSeries& series : results.request.session.series()) {
    sidecar["series"].push_back({{"file", series.image.name()},
                                 {"volumes", series.image.volumes()},
                                 {"kept", series.is_kept},
                                 {"phase_encoding", to_text(series.direction)},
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

std::vector<Output> dwi_outputs(const DwiRequest& request) {
  const EddyRequest& eddy = request.eddy;
  std::vector<Output> outputs = eddy_outputs(eddy, std::ssize(request.session.scans()));
  for (const auto& table : inferred_tables(request.session)) outputs.push_back({eddy.base + table.first});
  for (const char* suffix : {".bvec", ".json"}) outputs.push_back({eddy.base + suffix});
  add_image_outputs(outputs, eddy.output_type, request.mask_base);
  if (request.session.fits_field()) {
    add_image_outputs(outputs, eddy.output_type, request.field_base, displacement_tolerance, displacements_stand_in);
  } else if (request.session.has_field()) {
    add_image_outputs(outputs, eddy.output_type, request.field_base);
  }
  if (!eddy.page.empty()) outputs.push_back({eddy.page});
  return outputs;
}

void write_dwi_outputs(const DwiResults& results, const Workspace& workspace, Monitor& monitor) {
  const DwiRequest& request = results.request;
  const EddyRequest& eddy = request.eddy;
  const FslHeader& header = request.session.header();
  write_eddy_outputs(eddy, header, results.estimation, results.estimate, workspace, monitor);
  CorrectedSummary summary = summarise(results);
  summary.agreement = check_series(results, summary, monitor);
  if (!eddy.page.empty()) write_atomically(workspace.staged(eddy.page), dwi_page(results, summary).text());

  const HostStage stage(monitor, "write");
  const auto image = [&](const std::string& base, const FslHeader& kind, const auto& values) {
    std::vector<float> samples(values.begin(), values.end());
    FslWriter(workspace.staged(base), eddy.output_type, kind, 1).append(samples);
  };
  image(request.mask_base, header.with_intent(0).with_pixels(PixelType::uint8), summary.mask);
  if (request.session.has_field())
    image(request.field_base, header.with_intent(field_intent, dwi_field_name), results.estimation.level().field_hz());
  if (results.field != nullptr)
    write_atomically(workspace.scratch(displacements_stand_in), results.field->displacements_text());
  std::map<std::string, std::string> tables = inferred_tables(request.session);
  tables[".bvec"] = read_text(workspace.staged(eddy.base + ".eddy_rotated_bvecs"), INT32_MAX);
  tables[".json"] = sidecar_text(results, summary);
  for (const auto& [suffix, text] : tables) write_atomically(workspace.staged(eddy.base + suffix), text);
}

}  // namespace twinvox

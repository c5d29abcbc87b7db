#include "dwi/pipeline/summary.h"

#include "core/parallel.h"
#include "dwi/checks/gradient_axes.h"
#include "dwi/pipeline/brain_mask.h"

namespace twinvox {
namespace {

/// A b=0 volume of a series that is not kept. Without a fit nothing says how the head moved, so it is taken not to
/// have.
std::vector<float> corrected_for_field(const DwiResults& results, int64_t place) {
  const EncodedVolumes& recorded = results.images.unweighted();
  if (results.field == nullptr) return unwarped_on_host(recorded, place, results.estimation.level().field_hz());
  const auto fitted =
      EncodedVolumes{recorded.grid, results.field->corrected}.volume(place - results.images.first_fitted());
  return {fitted.begin(), fitted.end()};
}

/// Compares each series with the reference series, or with the first of a pair that gave the field by itself.
/// Returns the lowest agreement, if there is any.
std::optional<Agreement> check_series(const DwiResults& results, const CorrectedSummary& summary, Monitor& monitor) {
  const DwiSession& session = results.session;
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
    const std::string pair =
        fmt::format("{} ({}) and {} ({})", first.image->name(), first.direction, other.image->name(), other.direction);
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

/// A model that is fitted where the series was blanked gives NaN or zero.
std::vector<std::uint8_t> without_missed(std::vector<std::uint8_t> mask, const CorrectedSummary& summary) {
  mask.resize(summary.unweighted.size());
  for (size_t at = 0; at < mask.size(); ++at) {
    if (summary.unweighted[at] == 0 && summary.weighted[at] == 0) mask[at] = 0;
  }
  return mask;
}

}  // namespace

std::vector<std::uint8_t> corrected_brain(const CentredGrid& grid, const CorrectedSummary& summary) {
  return without_missed(brain_mask(grid, summary.unweighted, summary.weighted), summary);
}

CorrectedSummary summarise(const DwiResults& results, bool is_mask_given, const Context& context) {
  constexpr int64_t volumes_for_check = 32;  // They show the fibres, and take little memory.
  const CentredGrid& grid = results.session.grid();
  const EddyProblem& problem = results.estimation.problem();
  const int64_t voxels = grid.voxels();
  const DwiSession& session = results.session;
  CorrectedSummary summary{.unweighted = std::vector<float>(voxels),
                           .weighted = std::vector<float>(voxels),
                           .firsts = std::vector<std::vector<float>>(session.series().size()),
                           .scans = problem.scans};
  for (size_t n = 0; n < summary.scans.size(); ++n)
    summary.scans[n].gradient = gradient_in_head(results.estimate.parameters[n], problem.scans[n]);
  std::optional<TensorFit> fit;
  if (const std::vector<int64_t> volumes = tensor_volumes(summary.scans); !volumes.empty()) {
    const std::vector<std::uint8_t> within = transformed<std::uint8_t>(results.estimation.level().view().mask_distance,
                                                                       [](int steps) { return steps <= 2; });
    fit.emplace(summary.scans, thinned(volumes, summary.scans, volumes_for_check), grid, within);
  }
  const auto weighted = std::ranges::count_if(problem.scans, &Encoding::is_weighted);
  int64_t n = 0;
  // The corrected series is too large to keep.
  corrected_series(results.estimation, results.estimate, true, [&](std::span<float> samples) {
    if (fit) fit->add(samples);
    parallel_for(grid.size.z, [&](int64_t z) {
      for (int64_t k = 0; k < std::ssize(samples) / voxels; ++k) {
        const bool is_weighted = problem.scans[n + k].is_weighted();
        std::vector<float>& mean = is_weighted ? summary.weighted : summary.unweighted;
        const float share = 1.0F / (is_weighted ? weighted : problem.volumes() - weighted);
        for (int64_t at = z * grid.slice_voxels(); at < (z + 1) * grid.slice_voxels(); ++at)
          mean[at] += share * samples[k * voxels + at];
      }
    });
    for (; !samples.empty(); samples = samples.subspan(voxels), ++n) {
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
  if (fit) summary.tensors = fit->solve(context.backend, context.limits);
  const HostStage stage(context.monitor, "check");
  summary.mask = is_mask_given ? without_missed(results.images.mask(), summary) : corrected_brain(grid, summary);
  summary.agreement = check_series(results, summary, context.monitor);
  if (const auto warning =
          summary.tensors ? check_gradient_axes(*summary.tensors, summary.mask, session.first().name()) : std::nullopt)
    context.monitor.warn(*warning);
  return summary;
}

}  // namespace twinvox

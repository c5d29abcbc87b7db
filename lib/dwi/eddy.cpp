#include "dwi/eddy.h"

#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "dwi/checks/agreement.h"
#include "dwi/checks/image_checks.h"
#include "dwi/topup/field_levels.h"

namespace twinvox {
namespace {

EddyProblem checked_problem(const EddyInputs& inputs, const EddySettings& settings) {
  const SeriesSource& series = inputs.series;
  check_series_size(series, series.volumes());
  check_mask(inputs.mask, series);
  if (settings.reference < 0 || settings.reference >= series.volumes()) {
    throw InputError("--ref_scan_no={}, but {} has volumes 0 to {}", settings.reference, series.name(),
                     series.volumes() - 1);
  }
  EddyProblem problem(inputs.scans, or_single_slices(inputs.slice_groups, series.grid().size.z), settings,
                      inputs.field.has_value());
  check_problem(problem, inputs.tables);
  if (inputs.field_changes == nullptr) return problem;
  inputs.field_changes->require_grid_of(series);
  if (inputs.field_changes->volumes() == 2) return problem;
  throw InputError("{} does not have 2 volumes, for pitch and roll; give an .eddy_mbs_first_order_fields image",
                   inputs.field_changes->name());
}

}  // namespace

Eddy::Eddy(EddyInputs inputs, const EddySettings& settings, EddySink sink, Findings& findings)
    : inputs_(std::move(inputs)),
      problem_(checked_problem(inputs_, settings)),
      schedule_(problem_, 0),
      sink_(std::move(sink)),
      start_{.parameters = std::vector<VolumeParameters>(problem_.volumes())} {
  const SeriesSource& series = inputs_.series;
  // A caller that holds the series has judged the memory itself.
  // Masks, means and the field take some volumes more, and a varying field has equations at each voxel.
  const int64_t more_volumes = 12 + (settings.field_changes.is_modelled ? 24 : 0);
  outline_ = {.units = schedule_.units().end,
              .least_host_bytes =
                  series.in_memory().empty() ? 9 * series.samples() + 4 * more_volumes * series.grid().voxels() : 0,
              .held_in_memory = "the series and its corrected copy"};
  findings.note("Volumes: {}", describe_shells(problem_.shells));
  if (problem_.merged_shells.size() < problem_.shells.size()) {
    findings.note("Small shells are pooled: {}", describe_shells(problem_.merged_shells));
  }
  if (settings.outliers.unit != OutlierUnit::slice && std::ssize(problem_.slice_groups) == series.grid().size.z) {
    findings.warn(
        "--ol_type has no multiband groups to test, so slices are tested singly; give --mb, --slspec or --json");
  }
  findings.corrects_first_release |= inputs_.field && problem_.anchor > 0 && problem_.is_registered(0);
  schedule_.describe(series.grid(), findings);
}

std::span<float> Eddy::read_series() {
  const std::span samples(samples_.emplace(inputs_.series.samples()).data(), inputs_.series.samples());
  inputs_.series.read(samples);
  inputs_.series.reorient(samples);
  return samples;
}

void Eddy::preload() {
  if (level_) return;
  const SeriesSource& series = inputs_.series;
  const CentredGrid& grid = series.grid();
  const std::vector<std::uint8_t> mask = read_mask(inputs_.mask, series);
  const std::vector<float> field = inputs_.field ? inputs_.field->read_hz() : std::vector<float>();

  // A caller's array is copied only if it must change.
  std::span<const float> samples = series.in_memory();
  std::span<float> copy;
  if (samples.empty() || inputs_.fills_empty_planes) samples = copy = read_series();
  parallel_for(inputs_.fills_empty_planes ? series.volumes() : 0, [&](int64_t n) {
    fill_empty_planes(copy.subspan(n * grid.voxels(), grid.voxels()), grid.size, problem_.scans[n].axis);
  });
  wild_warning_ = mend_wild_values(series, samples, problem_.merged_shell_of, [&] {
    if (copy.empty()) samples = copy = read_series();
    return copy;
  });

  const std::span<const float> anchor = level_.emplace(grid, samples, mask, field).view().volume(problem_.anchor);
  if (std::ranges::any_of(level_->mask_voxels(), [&](int64_t voxel) { return anchor[voxel] != 0; })) return;
  level_.reset();
  throw InputError("volume {} of {} is zero throughout the mask {}; check that the two belong together",
                   problem_.anchor, series.name(), inputs_.mask.name());
}

void Eddy::compute(Range units, const Context& context) {
  read_input(context.monitor);
  if (wild_warning_ && units.begin == 0) context.monitor.warn(*wild_warning_);
  const auto conclude = [&](Estimation& estimation, const Estimate& estimate) {
    sink_(estimation, estimate);
    warn_of_wrong_sign(estimation, estimate);
  };
  const auto first_estimate = [&] {
    Estimate estimate = start_;
    if (inputs_.field_changes) estimate.field_changes.hz_per_degree = inputs_.field_changes->read_like(inputs_.series);
    return estimate;
  };
  schedule_.compute(*level_, first_estimate, conclude, units, context);
}

// With the wrong sign a field doubles the distortion, which only b=0 volumes of two phase encodings show.
void Eddy::warn_of_wrong_sign(const Estimation& estimation, const Estimate& estimate) const {
  const Level& level = estimation.level();
  if (level.field_hz().empty() || problem_.shells.front().is_weighted()) return;
  const std::vector<int64_t>& unweighted = problem_.shells.front().volumes;
  const auto scans = transformed<Encoding>(unweighted, [&](int64_t n) { return problem_.scans[n]; });
  const int64_t contrasting = first_contrasting(scans);
  if (contrasting == std::ssize(scans)) return;

  const HostStage stage(estimation.monitor(), "check");
  const int64_t one = unweighted.front(), other = unweighted[contrasting];
  const EncodedVolumes recorded{level.grid(), level.view().samples, problem_.scans};
  const std::vector<EpiWarp> warps = estimation.correction_for(estimate).warps;
  const auto corrected = [&](int64_t n) { return unwarped_on_host(recorded, n, level.field_hz(), warps[n]); };
  const Agreement agreement{bright_correlation(recorded.volume(one), recorded.volume(other)),
                            bright_correlation(corrected(one), corrected(other))};
  if (const auto warning = warning_of(agreement, fmt::format("volumes {} and {}", one, other))) {
    estimation.monitor().warn(fmt::format("{}. Check that the signs in {} are those that the field was found with",
                                          *warning, inputs_.tables.acqp));
  }
}

}  // namespace twinvox

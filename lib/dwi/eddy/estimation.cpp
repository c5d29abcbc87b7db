#include "dwi/eddy/estimation.h"

#include <utility>

#include "dwi/acquisition/images.h"
#include "dwi/checks/image_checks.h"
#include "dwi/eddy/excitations.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

// Voxels across the radius of the head: about 6 and 10 mm.
constexpr double medium_voxels = 12, coarse_voxels = 7;
constexpr int medium_iterations = 5, most_coarse_iterations = 30;
/// Ends the coarse search: 0.35 mm in a human head, where the coarse voxels are 10 mm.
constexpr double coarse_tolerance_radii = 1.0 / 200;

/// One voxel at random from each of `count` equal runs of the mask.
std::vector<int64_t> sampled_voxels(const Level& level, const PredictorSettings& settings) {
  const std::vector<int64_t>& mask = level.mask_voxels();
  const int64_t count = std::min(settings.voxels, std::ssize(mask));
  Random random(settings.seed);
  std::vector<int64_t> voxels(count);
  for (int64_t k = 0; k < count; ++k) {
    const int64_t first = k * std::ssize(mask) / count, run = (k + 1) * std::ssize(mask) / count - first;
    voxels[k] = mask[first + static_cast<int64_t>(random.uniform() * run)];
  }
  return voxels;
}

SliceSums compared(SeriesEngine& engine, const Level& level, std::span<const float> weights, int terms) {
  engine.mix(weights);
  return {level.grid().size.z, terms, engine.compare(terms)};
}

/// For each merged shell, a size well above that of its samples.
std::vector<float> sample_bounds(const EddyProblem& problem, const Level& level) {
  constexpr int64_t volumes_read = 8;
  constexpr float margin = 1.5F;
  return transformed<float>(problem.merged_shells, [&](const Shell& shell) {
    const std::vector<int64_t> read = spread_over(std::ssize(shell.volumes), volumes_read);
    std::vector<float> largest(read.size());
    parallel_for(std::ssize(read), [&](int64_t k) {
      const auto [low, high] = std::ranges::minmax(level.view().volume(shell.volumes[read[k]]));
      largest[k] = std::max(-low, high);
    });
    return margin * std::ranges::max(largest);
  });
}

/// Of volumes, or of their slices.
std::vector<EpiWarp> tilted_warps(std::span<const VolumeParameters> parameters, const EddyProblem& problem,
                                  const CentredGrid& grid, const Pose& from_field) {
  std::vector<Encoding> scans;
  for (const Encoding& scan : problem.scans) scans.insert(scans.end(), parameters.size() / problem.scans.size(), scan);
  std::vector<EpiWarp> warps = warps_of(parameters, scans, grid);
  for (size_t k = 0; k < warps.size() && problem.settings.field_changes.is_modelled; ++k) {
    const auto [pitch, roll] = tilt_of(parameters[k].pose * from_field);
    warps[k].pitch = static_cast<float>(pitch);
    warps[k].roll = static_cast<float>(roll);
  }
  return warps;
}

/// On the grid from which the poses start.
std::vector<float> placed_field_changes(const Estimate& estimate, const CentredGrid& grid) {
  std::vector<float> changes = estimate.field_changes.hz_per_degree;
  if (to_eddy(estimate.from_field) == RigidParameters{}) return changes;
  for (int64_t first = 0; first < std::ssize(changes); first += grid.voxels()) {
    const std::span<float> volume = std::span(changes).subspan(first, grid.voxels());
    std::ranges::copy(resampled(volume, grid, rigid_inverse(estimate.from_field), grid), volume.begin());
  }
  return changes;
}

}  // namespace

std::optional<Pose> move_to_reference(const EddyProblem& problem, Estimate& estimate) {
  const Pose reference = estimate.parameters[problem.settings.reference].pose;
  if (to_eddy(reference) == RigidParameters{}) return std::nullopt;
  for (VolumeParameters& own : estimate.parameters) own.pose = own.pose * rigid_inverse(reference);
  estimate.parameters[problem.settings.reference].pose = {};
  estimate.from_field = reference;
  return rigid_inverse(reference);
}

SeriesEngine& Estimation::engine() {
  if (engine_) return *engine_;
  SeriesView view = level_.view();
  view.moves_within = problem_.settings.within.order > 0;
  view.field_changes = problem_.settings.field_changes.is_modelled;
  engine_ = operations_.open(view, device_bytes_);
  if (engine_->streams()) monitor_.shrank_to_fit_device();
  return *engine_;
}

Correction Estimation::correction_for(const Estimate& estimate) const {
  const auto warps = [&](std::span<const VolumeParameters> parameters) {
    return tilted_warps(parameters, problem_, level_.grid(), estimate.from_field);
  };
  Correction correction{.warps = warps(estimate.parameters),
                        .periodic = problem_.settings.periodic,
                        .wrapped_is_missed = problem_.settings.wrapped_is_missed,
                        .field_changes = placed_field_changes(estimate, level_.grid())};
  if (!estimate.excitation_offsets.empty()) {
    correction.slice_warps =
        warps(slice_parameters(estimate.parameters, estimate.excitation_offsets, problem_.slice_groups));
  }
  return correction;
}

std::vector<std::uint8_t> Estimation::correct_fully(Correction correction, const Estimate& estimate,
                                                    const ReplacedSlices& replaced_slices) {
  std::vector<std::uint8_t> missed = engine().correct(correction, replaced_slices);
  if (estimate.excitation_offsets.empty()) return missed;
  Estimate refitted{.parameters = estimate.parameters, .hyperparameters = estimate.hyperparameters};
  engine().mix(prediction_weights(refitted));
  correction.is_guided = true;
  return engine().correct(correction, replaced_slices);
}

Correction Estimation::estimation_correction(const Estimate& estimate) const {
  Correction correction = correction_for(estimate);
  const EddySettings& settings = problem_.settings;
  if (estimate.excitation_offsets.empty() ? settings.estimate_trilinearly : settings.within.estimate_trilinearly)
    correction.interpolator = linear_interpolator();
  return correction;
}

std::vector<float> Estimation::fit_predictor(SeriesEngine& engine, const Level& level, double noise_factor,
                                             Estimate& estimate, GroupMeans* kept) {
  GroupMeans summary = engine.group_means(problem_.merged_shell_of, sampled_voxels(level, problem_.settings.predictor));
  const HostStage stage(monitor_, "predictor");
  std::vector<float> weights =
      gaussian_process_weights(problem_, estimate.parameters, summary.samples, noise_factor, estimate.hyperparameters);
  if (kept != nullptr) *kept = std::move(summary);
  return weights;
}

double Estimation::update(const EddyProblem& problem, const SliceSums& sums, bool searching, Estimate& estimate) {
  const HostStage stage(monitor_, "update");
  return update_parameters(problem, {sums, estimate.scores, level_.grid(), level_.radius(), searching},
                           estimate.parameters, estimate.shell_variances);
}

double Estimation::relaxed_update(const SliceSums& sums, Estimate& estimate) {
  const SeriesParameters before{estimate.parameters, estimate.excitation_offsets};
  update(problem_, sums, false, estimate);
  return relax(problem_, level_, before, estimate.parameters, estimate.excitation_offsets, estimate.relaxation);
}

void Estimation::find_large_movements(const Level& level, Estimate& estimate) {
  const std::unique_ptr<SeriesEngine> coarse = operations_.open(level.view(), device_bytes_);
  const auto converge = [&](const EddyProblem& problem, std::span<const float> weights, bool trust_images) {
    for (int iteration = 0; iteration < most_coarse_iterations; ++iteration) {
      coarse->correct(estimation_correction(estimate), estimate.replaced_slices);
      coarse->group_means(problem.merged_shell_of, {});
      if (update(problem, compared(*coarse, level, weights, 0), trust_images, estimate) <
          coarse_tolerance_radii * level.radius())
        break;
    }
  };

  // The unweighted volumes look alike, so they can follow the largest movements. The others go with them at first.
  const std::vector<int64_t>& guides = problem_.merged_shells[0].volumes;
  if (!problem_.merged_shells[0].is_weighted() && problem_.is_registered(guides[0]) && guides.size() > 1) {
    EddyProblem unweighted = problem_;
    unweighted.settings.registered = Registered::unweighted;
    if (problem_.scans[problem_.anchor].is_weighted()) unweighted.anchor = guides[0];
    std::vector<float> weights(problem_.volumes() * problem_.volumes());
    for (const int64_t n : guides) weights[n * problem_.volumes() + unweighted.anchor] = 1;
    const std::vector<VolumeParameters> start = estimate.parameters;
    converge(unweighted, weights, true);
    for (int64_t n = 0, guide = guides[0]; n < problem_.volumes(); ++n) {
      if (!problem_.scans[n].is_weighted()) {
        guide = n;
      } else if (problem_.is_registered(n)) {
        estimate.parameters[n].pose =
            estimate.parameters[guide].pose * rigid_inverse(start[guide].pose) * start[n].pose;
      }
    }
    const Pose back = rigid_inverse(estimate.parameters[problem_.anchor].pose) * start[problem_.anchor].pose;
    for (int64_t n = 0; n < problem_.volumes(); ++n) {
      if (problem_.is_registered(n)) estimate.parameters[n].pose = estimate.parameters[n].pose * back;
    }
  }
  // At high b a volume is little like the mean of its shell, and would follow its fibres far away if it were free to.
  converge(problem_, mean_weights(problem_), false);
}

void Estimation::search(Estimate& estimate) {
  FieldChanges changes = std::exchange(estimate.field_changes, {});  // They fit no shrunken copy.
  auto shrinking = std::make_unique<HostStage>(monitor_, "shrink");
  const Level medium(level_, level_.radius() / medium_voxels, 0), coarse(medium, level_.radius() / coarse_voxels, 1);
  shrinking.reset();
  find_large_movements(coarse, estimate);

  const std::unique_ptr<SeriesEngine> engine = operations_.open(medium.view(), device_bytes_);
  for (int iteration = 0; iteration < medium_iterations; ++iteration) {
    engine->correct(estimation_correction(estimate), estimate.replaced_slices);
    relaxed_update(compared(*engine, medium, smoothed_weights(*engine, medium, estimate), problem_.terms()), estimate);
  }
  estimate.relaxation.last_step.clear();  // The next resolution has another answer.
  estimate.hyperparameters.fitted = false;
  estimate.field_changes = std::move(changes);
}

void Estimation::replace_outliers(const SliceSums& sums, Estimate& estimate) {
  const int64_t slice_voxels = level_.grid().slice_voxels();
  std::vector<int64_t> in_mask(sums.slices);
  for (const int64_t voxel : level_.mask_voxels()) ++in_mask[voxel / slice_voxels];
  estimate.scores = score_slices(problem_, sums, in_mask);

  std::vector<SliceId> outliers;
  for (int64_t k = 0; k < std::ssize(estimate.scores); ++k) {
    if (estimate.scores[k].is_outlier != 0) outliers.push_back({k / sums.slices, k % sums.slices});
  }
  estimate.replaced_slices = engine().render(outliers);
  if (!outliers.empty() && sample_bounds_.empty()) sample_bounds_ = sample_bounds(problem_, level_);
  for (auto& [id, replacement] : estimate.replaced_slices) {
    const float* acquired = &level_.view().volume(id.volume)[id.slice * slice_voxels];
    // Where nothing is predicted there is NaN. And repeats of one gradient that lose the same slice are predicted from
    // each other's replacements, which a steep field amplifies in every iteration.
    const float bound = sample_bounds_[problem_.merged_shell_of[id.volume]];
    for (int64_t at = 0; at < slice_voxels; ++at)
      replacement[at] = std::abs(replacement[at]) <= bound ? replacement[at] : acquired[at];
  }
}

void Estimation::look_for_outliers(Estimate& estimate) {
  engine().correct(estimation_correction(estimate), estimate.replaced_slices);
  replace_outliers(compared(engine(), level_, smoothed_weights(engine(), level_, estimate), 0), estimate);
}

SliceSums Estimation::compare_smoothed(double fwhm_mm, Estimate& estimate) {
  Correction correction = estimation_correction(estimate);
  const double sigma_mm = fwhm_mm / fwhm_per_sigma;
  const int axes = estimate.excitation_offsets.empty() ? 3 : 2;  // Slices that moved apart must not be blended.
  for (int axis = 0; axis < axes; ++axis)
    correction.smoothing[axis] = gaussian_taps(sigma_mm / level_.grid().step(axis));
  // Smoothing spreads an outlier to its neighbours, so they are then looked for in a pass of their own.
  if (correction.smooths()) look_for_outliers(estimate);
  engine().correct(correction, estimate.replaced_slices);
  SliceSums sums = compared(engine(), level_, smoothed_weights(engine(), level_, estimate), problem_.terms());
  if (!correction.smooths()) replace_outliers(sums, estimate);
  return sums;
}

double Estimation::iterate_within(double fwhm_mm, double lambda, Estimate& estimate) {
  estimate.excitation_offsets.resize(problem_.volumes() * problem_.slice_groups.size());
  const SliceSums sums = compare_smoothed(fwhm_mm, estimate);
  const HostStage stage(monitor_, "update_within");
  const SeriesParameters before{estimate.parameters, estimate.excitation_offsets};
  const SliceSums left = update_slice_to_volume(problem_, {sums, estimate.scores, level_.grid(), level_.radius()},
                                                estimate.parameters, lambda, estimate.excitation_offsets);
  update_parameters(problem_, {left, estimate.scores, level_.grid(), level_.radius()}, estimate.parameters,
                    estimate.shell_variances);
  return relax(problem_, level_, before, estimate.parameters, estimate.excitation_offsets, estimate.relaxation);
}

void Estimation::iterate_field_changes(Estimate& estimate) {
  engine().correct(estimation_correction(estimate), estimate.replaced_slices);
  GroupMeans summary;
  const std::vector<float> prediction = smoothed_weights(engine(), level_, estimate, &summary);
  update_field_changes(problem_, level_, estimate.parameters, prediction, summary, engine(), monitor_,
                       estimate.field_changes);
  const std::vector<double>& lambdas = problem_.settings.within.lambda;
  lambdas.empty() ? iterate(0, estimate) : iterate_within(0, lambdas.back(), estimate);
}

void Estimation::conclude(Estimate& estimate) {
  if (estimate.scores.empty()) look_for_outliers(estimate);  // Or the predictions would still hold them.
  engine().correct(correction_for(estimate), estimate.replaced_slices);
  GroupMeans summary;
  replace_outliers(compared(engine(), level_, prediction_weights(estimate, &summary), 0), estimate);
  if (problem_.settings.outliers.add_noise) {
    for (auto& [id, replacement] : estimate.replaced_slices) {
      const int64_t place = id.volume * level_.grid().size.z + id.slice;
      const float* acquired = &level_.view().samples[place * std::ssize(replacement)];
      Random random(problem_.settings.predictor.seed, place);
      for (size_t at = 0; at < replacement.size(); ++at) {
        const double noise = estimate.scores[place].noise * random.normal();
        if (replacement[at] != acquired[at]) replacement[at] = std::abs(replacement[at] + noise);
      }
    }
  }
  const HostStage stage(monitor_, "align_shells");
  check_directions(problem_, estimate.parameters, summary.samples, monitor_);
  estimate.shell_offsets = align_shells(problem_, level_, summary.means, estimate.shell_variances, estimate.parameters);
}

}  // namespace twinvox

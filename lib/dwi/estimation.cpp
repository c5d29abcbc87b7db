#include "dwi/estimation.h"

#include "dwi/images.h"
#include "dwi/statistics.h"
#include "dwi/update.h"

namespace twinvox {
namespace {

// Voxels across the radius of the head: about 6 and 10 mm.
constexpr double medium_voxels = 12, coarse_voxels = 7;
constexpr int medium_iterations = 5;
constexpr int most_capture_iterations = 30;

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
  return {level.lattice().size.z, terms, engine.compare(terms)};
}

}  // namespace

std::optional<Pose> move_to_reference(const Study& study, Estimate& estimate) {
  const Pose reference = estimate.placements[study.settings.reference].pose;
  if (to_eddy(reference) == Six{}) return std::nullopt;
  for (Placement& placement : estimate.placements) placement.pose = placement.pose * inverse(reference);
  estimate.placements[study.settings.reference].pose = {};
  return inverse(reference);
}

Estimation::Estimation(const Study& study, const Level& level, DwiOperations& operations, int64_t device_bytes,
                       Monitor& monitor)
    : study_(study), level_(level), operations_(operations), device_bytes_(device_bytes), monitor_(monitor) {}

SeriesEngine& Estimation::engine() {
  if (engine_) return *engine_;
  engine_ = operations_.open(level_.view(), device_bytes_);
  if (engine_->streams()) monitor_.shrank_to_fit_device();
  return *engine_;
}

Correction Estimation::correction_for(const Estimate& estimate) const {
  return {.warps = warps_of(estimate.placements, study_.scans, level_.lattice()),
          .periodic = study_.settings.periodic,
          .wrapped_is_missed = study_.settings.wrapped_is_missed};
}

Correction Estimation::estimation_correction(const Estimate& estimate) const {
  Correction correction = correction_for(estimate);
  if (study_.settings.estimate_trilinearly) correction.interpolator = linear_interpolator();
  return correction;
}

std::vector<float> Estimation::fit_predictor(SeriesEngine& engine, const Level& level, Estimate& estimate,
                                             std::vector<float>* means) {
  SeriesSurvey survey = engine.survey(study_.pool_of, sampled_voxels(level, study_.settings.predictor));
  if (means != nullptr) *means = std::move(survey.means);
  const HostStage stage(monitor_, "predictor");
  return gaussian_process_weights(study_, estimate.placements, survey.samples, estimate.hyperparameters);
}

std::vector<float> Estimation::prediction_weights(Estimate& estimate) {
  return fit_predictor(engine(), level_, estimate);
}

double Estimation::update(const Study& study, const SliceSums& sums, bool searching, Estimate& estimate) {
  const HostStage stage(monitor_, "update");
  const Update result = update_placements(study, {sums, estimate.scores, level_.lattice(), level_.radius(), searching},
                                          estimate.placements);
  estimate.shell_variances = result.shell_variances;
  return result.largest_step_mm;
}

void Estimation::capture(const Level& level, Estimate& estimate) {
  const std::unique_ptr<SeriesEngine> coarse = operations_.open(level.view(), device_bytes_);
  const auto settle = [&](const Study& study, std::span<const float> weights, bool trust_images) {
    for (int iteration = 0; iteration < most_capture_iterations; ++iteration) {
      coarse->correct(estimation_correction(estimate), estimate.patches);
      coarse->survey(study.pool_of, {});
      if (update(study, compared(*coarse, level, weights, 0), trust_images, estimate) < level.radius() / 200) break;
    }
  };

  // The unweighted volumes look alike, so they can follow the largest movements. The others go with them at first.
  const std::vector<int64_t>& guides = study_.pools[0].volumes;
  if (!study_.pools[0].is_weighted() && study_.is_registered(guides[0]) && guides.size() > 1) {
    Study unweighted = study_;
    unweighted.settings.registered = Registered::unweighted;
    if (study_.scans[study_.anchor].is_weighted()) unweighted.anchor = guides[0];
    std::vector<float> weights(study_.volumes() * study_.volumes());
    for (const int64_t n : guides) weights[n * study_.volumes() + unweighted.anchor] = 1;
    const std::vector<Placement> start = estimate.placements;
    settle(unweighted, weights, true);
    for (int64_t n = 0, guide = guides[0]; n < study_.volumes(); ++n) {
      if (!study_.scans[n].is_weighted()) {
        guide = n;
      } else if (study_.is_registered(n)) {
        estimate.placements[n].pose = estimate.placements[guide].pose * inverse(start[guide].pose) * start[n].pose;
      }
    }
    const Pose back = inverse(estimate.placements[study_.anchor].pose) * start[study_.anchor].pose;
    for (int64_t n = 0; n < study_.volumes(); ++n) {
      if (study_.is_registered(n)) estimate.placements[n].pose = estimate.placements[n].pose * back;
    }
  }
  // At high b a volume is little like the mean of its shell, and would follow its fibres far away if it were free to.
  settle(study_, mean_weights(study_), false);
}

void Estimation::search(Estimate& estimate) {
  auto shrinking = std::make_unique<HostStage>(monitor_, "shrink");
  const Level medium(level_, level_.radius() / medium_voxels, 0), coarse(medium, level_.radius() / coarse_voxels, 1);
  shrinking.reset();
  capture(coarse, estimate);

  const std::unique_ptr<SeriesEngine> engine = operations_.open(medium.view(), device_bytes_);
  for (int iteration = 0; iteration < medium_iterations; ++iteration) {
    engine->correct(estimation_correction(estimate), estimate.patches);
    update(study_, compared(*engine, medium, fit_predictor(*engine, medium, estimate), study_.terms()), false,
           estimate);
  }
  estimate.hyperparameters.fitted = false;
}

void Estimation::replace_outliers(const SliceSums& sums, Estimate& estimate) {
  const int64_t slice_voxels = level_.lattice().slice_voxels();
  std::vector<int64_t> in_mask(sums.slices);
  for (const int64_t voxel : level_.mask_voxels()) ++in_mask[voxel / slice_voxels];
  estimate.scores = score_slices(study_, sums, in_mask);

  std::vector<SliceId> outliers;
  for (int64_t k = 0; k < std::ssize(estimate.scores); ++k) {
    if (estimate.scores[k].is_outlier != 0) outliers.push_back({k / sums.slices, k % sums.slices});
  }
  estimate.patches = engine().render(outliers);
  for (auto& [id, patch] : estimate.patches) {
    const float* acquired = &level_.view().volume(id.volume)[id.slice * slice_voxels];
    for (int64_t at = 0; at < slice_voxels; ++at) patch[at] = std::isnan(patch[at]) ? acquired[at] : patch[at];
  }
}

void Estimation::look_for_outliers(Estimate& estimate) {
  engine().correct(estimation_correction(estimate), estimate.patches);
  replace_outliers(compared(engine(), level_, prediction_weights(estimate), 0), estimate);
}

double Estimation::iterate(double fwhm_mm, Estimate& estimate) {
  Correction correction = estimation_correction(estimate);
  const double sigma_mm = fwhm_mm / std::sqrt(8 * std::log(2));
  for (int axis = 0; axis < 3; ++axis)
    correction.smoothing[axis] = gaussian_taps(sigma_mm / level_.lattice().step(axis));
  // Smoothing spreads an outlier to its neighbours, so they are then looked for in a pass of their own.
  if (correction.smooths()) look_for_outliers(estimate);
  engine().correct(correction, estimate.patches);
  const SliceSums sums = compared(engine(), level_, prediction_weights(estimate), study_.terms());
  if (!correction.smooths()) replace_outliers(sums, estimate);
  return update(study_, sums, false, estimate);
}

void Estimation::conclude(Estimate& estimate) {
  if (estimate.scores.empty()) look_for_outliers(estimate);  // Or the predictions would still hold them.
  engine().correct(correction_for(estimate), estimate.patches);
  std::vector<float> means;
  replace_outliers(compared(engine(), level_, fit_predictor(engine(), level_, estimate, &means), 0), estimate);
  if (study_.settings.outliers.add_noise) {
    for (auto& [id, patch] : estimate.patches) {
      const int64_t place = id.volume * level_.lattice().size.z + id.slice;
      const float* acquired = &level_.view().samples[place * std::ssize(patch)];
      Random random(study_.settings.predictor.seed, place);
      for (size_t at = 0; at < patch.size(); ++at) {
        const double noise = estimate.scores[place].noise * random.normal();
        if (patch[at] != acquired[at]) patch[at] = std::abs(patch[at] + noise);
      }
    }
  }
  const HostStage stage(monitor_, "align_shells");
  estimate.shell_offsets = align_shells(study_, level_, means, estimate.shell_variances, estimate.placements);
}

}  // namespace twinvox

#pragma once

#include <optional>

#include "core/monitor.h"
#include "dwi/eddy/field_changes.h"
#include "dwi/eddy/level.h"
#include "dwi/eddy/outliers.h"
#include "dwi/eddy/predictor.h"
#include "dwi/eddy/shell_alignment.h"
#include "dwi/eddy/update.h"

namespace twinvox {

/// All that one step of the estimation hands to the next.
struct Estimate {
  std::vector<VolumeParameters> parameters;
  Hyperparameters hyperparameters;
  std::vector<RigidParameters> shell_variances;  ///< From update_parameters(); empty before the first.
  std::vector<SliceScore> scores;                ///< Volumes × slices, once outliers have been looked for.
  ReplacedSlices replaced_slices;                ///< Predictions of the outliers.
  std::vector<ShellOffset> shell_offsets;
  std::vector<RigidParameters> excitation_offsets;  ///< As in excitations.h; empty while volumes move whole.
  FieldChanges field_changes;
  Pose from_field;  ///< From where the field was measured to the start of the poses. Only move_to_reference() sets it.
  Relaxation relaxation;
};

/// Makes the poses start from the reference volume. Unless it lay still, returns the way from it to the old start.
std::optional<Pose> move_to_reference(const EddyProblem& problem, Estimate& estimate);

/// The registration of one series on one backend, after Andersson and Sotiropoulos (NeuroImage 2016, 125:1063).
class Estimation {
 public:
  Estimation(const EddyProblem& problem, const Level& level, DwiOperations& operations, int64_t device_bytes,
             Monitor& monitor)
      : problem_(problem), level_(level), operations_(operations), device_bytes_(device_bytes), monitor_(monitor) {}

  /// Finds large movements, and then the eddy fields, on shrunken copies of the series.
  void search(Estimate& estimate);
  /// One iteration at full resolution. Returns how far it moved the mask in any volume, in mm RMS.
  double iterate(double fwhm_mm, Estimate& estimate) {
    return relaxed_update(compare_smoothed(fwhm_mm, estimate), estimate);
  }
  /// The same for the movement within volumes too. `lambda` is that of update_slice_to_volume().
  double iterate_within(double fwhm_mm, double lambda, Estimate& estimate);
  /// A step for the changes of the field, and one for the movement that they bear on.
  void iterate_field_changes(Estimate& estimate);
  /// Looks for outliers a last time, with the best predictions, checks the gradient table, and aligns the shells.
  void conclude(Estimate& estimate);

  const EddyProblem& problem() const { return problem_; }
  const Level& level() const { return level_; }
  Monitor& monitor() const { return monitor_; }
  /// The engine at full resolution, opened on first use.
  SeriesEngine& engine();
  Correction correction_for(const Estimate& estimate) const;
  /// Corrects the series in engine() for good: predictions fill the gaps that moving slices left.
  std::vector<std::uint8_t> correct_fully(Correction correction, const Estimate& estimate,
                                          const ReplacedSlices& replaced_slices);
  /// Fits the predictor to the corrected series in engine(). These weights predict best, as all that is written needs.
  std::vector<float> prediction_weights(Estimate& estimate, GroupMeans* kept = nullptr) {
    return fit_predictor(engine(), level_, 1, estimate, kept);
  }

 private:
  void find_large_movements(const Level& level, Estimate& estimate);
  Correction estimation_correction(const Estimate& estimate) const;
  std::vector<float> fit_predictor(SeriesEngine& engine, const Level& level, double noise_factor, Estimate& estimate,
                                   GroupMeans* kept);
  /// Smoothed over directions, which steadies the estimation of movement.
  std::vector<float> smoothed_weights(SeriesEngine& engine, const Level& level, Estimate& estimate,
                                      GroupMeans* kept = nullptr) {
    return fit_predictor(engine, level, problem_.settings.predictor.noise_factor, estimate, kept);
  }
  void replace_outliers(const SliceSums& sums, Estimate& estimate);
  void look_for_outliers(Estimate& estimate);
  SliceSums compare_smoothed(double fwhm_mm, Estimate& estimate);
  double update(const EddyProblem& problem, const SliceSums& sums, bool searching, Estimate& estimate);
  double relaxed_update(const SliceSums& sums, Estimate& estimate);

  const EddyProblem& problem_;
  const Level& level_;
  DwiOperations& operations_;
  int64_t device_bytes_;
  Monitor& monitor_;
  std::unique_ptr<SeriesEngine> engine_;
  std::vector<float> sample_bounds_;  ///< Found with the first outlier.
};

}  // namespace twinvox

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace twinvox {

/// The value is the number of terms.
enum class FieldModel { movement = 0, linear = 4, quadratic = 10, cubic = 20 };
/// How the terms of the field follow the gradient. With `none` the data decide how closely they follow a line.
enum class GradientModel { none, linear, quadratic };
enum class Covariance { spherical, exponential };
enum class PredictorCost { cross_validation, marginal_likelihood, predictive_probability };
enum class OutlierUnit { slice, group, both };
enum class Registered { all, unweighted, weighted };

struct PredictorSettings {
  Covariance covariance = Covariance::spherical;
  PredictorCost cost = PredictorCost::cross_validation;
  double noise_factor = 10;
  std::int64_t voxels = 1000;
  std::uint64_t seed = 0;
};

struct OutlierSettings {
  double threshold = 4;
  std::int64_t fewest_voxels = 250;
  OutlierUnit unit = OutlierUnit::slice;
  bool positive = false;
  bool squared = false;
  bool scale_by_size = true;  ///< Holds the rate of false alarms constant across slices, not that of misses.
  bool pool_shells = false;
  bool replace = false;
  bool add_noise = false;
};

struct WithinVolumeSettings {
  std::int64_t order = 0;  ///< Of the cosines over a volume's excitations. With zero, volumes move as a whole.
  std::vector<double> fwhm_mm, lambda;  ///< One of each for each iteration.
  bool estimate_trilinearly = false;
};

struct FieldChangeSettings {
  bool is_modelled = false;
  std::int64_t iterations = 0;
  double lambda = 10, knot_mm = 10;
};

struct EddySettings {
  FieldModel field = FieldModel::quadratic, unweighted_field = FieldModel::movement;
  GradientModel second_level = GradientModel::none, unweighted_second_level = GradientModel::none;
  GradientModel offset_model = GradientModel::linear;
  std::vector<double> fwhm_mm = std::vector<double>(5, 0.0);  ///< One for each iteration.
  bool search_coarsely = true;                                ///< Before the first iteration.
  bool estimate_trilinearly = false;
  bool periodic = true;
  bool separate_offset = true;
  bool align_shells = true;
  bool align_by_time_only = false;
  bool mask_output = true;
  bool wrapped_is_missed = true;
  Registered registered = Registered::all;
  std::int64_t reference = 0;
  double shell_width = 100;
  PredictorSettings predictor;
  OutlierSettings outliers;
  WithinVolumeSettings within;
  FieldChangeSettings field_changes;
  std::optional<double> restoration_lambda;  ///< If given, opposite volumes are restored to one by least squares.
};

}  // namespace twinvox
